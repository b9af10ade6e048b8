// The controls. Labels only ever become text nodes.

const ROWS_AT_A_TIME = 200;
const byId = id => document.getElementById(id);
const content = JSON.parse(byId("content").textContent), bodies = content.bodies.map(unpacked);
const scene = new Scene(byId("scene"));
const charts = ["turns", "residuals", "uncertainties"].map(id => new Chart(byId(id), content.frames, chooseFrame));
let body, picked, isDue = false;

function unpacked({ floats, colors = {}, shapes = [], ...rest }) {
  const bytes = text => Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
  const each = (texts, read) => Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, read(bytes(text))]));
  return { ...rest, ...each(floats, array => new Float32Array(array.buffer)), colors: each(colors, array => array), shapes: shapes.map(unpacked) };
}

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function pixels(value) {
  return Number.isNaN(value) ? "" : value.toPrecision(3);
}

function chosenShape() {
  return body.shapes[Number(byId("mirror").checked)];
}

function pointLabel(point) {
  const track = body.used[point];
  return track === undefined ? "" : `track ${content.tracks[track]}, ${pixels(body.trackResiduals[track])} px`;
}

// The history remembers the body. The browser would restore only the controls, and without telling the page.
function chooseBody(number) {
  history.replaceState({ body: number }, "");
  byId("body").selectedIndex = number;
  body = bodies[number];
  picked = -1;
  byId("mirrors").hidden = body.shapes.length < 2;
  byId("mirror").checked = false;
  byId("gaps").hidden = !body.notPlaced.length;
  byId("pieces").hidden = !body.pieces.length;
  byId("summary").replaceChildren(...Object.entries(body.summary).flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
  byId("worst").textContent = `Worst frame: ${content.frames[body.worst]}, ${pixels(body.residuals[body.worst])} px`;
  charts[0].show(body.turns, body);
  charts[1].show(body.residuals, body, body.worst);
  charts[2].show(body.uncertainties, body);
  byId("dropped").querySelector("caption").textContent = `Dropped tracks: ${body.dropped.length.toLocaleString("en")}`;
  byId("dropped").querySelector("tbody").replaceChildren();
  addDroppedRows();
  scene.reset(chosenShape());
  chooseFrame(body.residuals.findIndex(value => !Number.isNaN(value)));
}

function addDroppedRows() {
  const rows = byId("dropped").querySelector("tbody"), shown = rows.children.length;
  for (const [track, status] of body.dropped.slice(shown, shown + ROWS_AT_A_TIME)) {
    const cells = [content.tracks[track], body.reasons[status], pixels(body.trackResiduals[track])];
    rows.insertRow().append(...cells.map(text => element("td", text)));
  }
  byId("more").hidden = rows.children.length === body.dropped.length;
}

function chooseFrame(frame) {
  byId("frame").value = frame;
  update();
}

function update() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function draw() {
  const frame = byId("frame").valueAsNumber, coloring = byId("coloring").value, [low, high] = body.residualRange.map(pixels);
  const shape = chosenShape(), through = byId("through").checked, hasCamera = isPlaced(shape, frame);
  const name = `frame ${content.frames[frame]}${hasCamera ? `, ${pixels(body.residuals[frame])} px` : ", not placed"}`;
  byId("frame-name").value = byId("frame").ariaValueText = name;
  byId("note").value = through && !hasCamera ? `Frame ${content.frames[frame]} was not placed, so it has no camera.` : pointLabel(picked);
  byId("hint").textContent = [
    `All ${body.used.length.toLocaleString("en")} points are drawn${coloring === "residual" ? `, from ${low} px in blue to ${high} px in yellow` : ""}.`,
    shape.frusta && !body.pictures[0].lens ? "Without perspective the cameras' distance is not known, only their direction." : "",
    "Drag or use the arrow keys to turn; with Shift or two fingers, to move. Scroll, pinch, or press + and − to zoom.",
    "Click a point for its name.",
  ].join(" ");
  charts.forEach(chart => chart.point(frame));
  scene.draw({ body, shape, frame, coloring, through, picked });
  isDue = false;
}

// Moving the view leaves the chosen camera.
function moveView(change) {
  byId("through").checked = false;
  change();
  update();
}

function pick(x, y) {
  picked = scene.pointNear(x, y);
  update();
}

byId("body").append(...bodies.map(({ used }, k) => element("option", `${k + 1}: ${used.length.toLocaleString("en")} points`)));
byId("coloring").append(...Object.keys(bodies[0].colors).reverse().map(name => element("option", name)));
byId("bodies").hidden = bodies.length < 2;
byId("colorings").hidden = byId("coloring").length < 2;
byId("frame").max = content.frames.length - 1;
for (const id of ["frame", "coloring", "mirror", "through"]) byId(id).oninput = update;
byId("body").oninput = () => chooseBody(byId("body").selectedIndex);
byId("more").onclick = addDroppedRows;
byId("worst").onclick = () => chooseFrame(body.worst);
byId("reset").onclick = () => moveView(() => scene.reset(chosenShape()));
new Gestures(scene.canvas, {
  turn: (x, y) => moveView(() => scene.turn(-4 * x, 4 * y)),
  shift: (x, y) => moveView(() => scene.shift(x, y)),
  zoom: factor => moveView(() => scene.zoom(factor)),
  hover: (x, y) => (scene.canvas.title = pointLabel(scene.pointNear(x, y))),
  pick,
});
new ResizeObserver(update).observe(scene.canvas);
chooseBody(Math.min(history.state?.body ?? 0, bodies.length - 1));
