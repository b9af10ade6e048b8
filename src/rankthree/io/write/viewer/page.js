// The controls. Labels only ever become text nodes.

const ROWS_AT_A_TIME = 200;
const byId = id => document.getElementById(id);
const content = JSON.parse(byId("content").textContent), bodies = content.bodies.map(unpacked);
const scene = new Scene(byId("scene")), charts = ["turns", "residuals"].map(id => new Chart(byId(id), content.frames, chooseFrame));
let body, isDue = false;

function unpacked({ floats, colors, ...rest }) {
  const bytes = text => Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
  const each = (texts, read) => Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, read(bytes(text))]));
  return { ...rest, ...each(floats, array => new Float32Array(array.buffer)), colors: each(colors, array => array) };
}

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function pixels(value) {
  return Number.isNaN(value) ? "" : value.toPrecision(3);
}

function chooseBody() {
  body = bodies[byId("body").selectedIndex];
  byId("mirrors").hidden = body.hasPerspective;
  byId("mirror").checked = false;
  byId("gaps").hidden = !body.notPlaced.length;
  byId("summary").replaceChildren(...Object.entries(body.summary).flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
  byId("worst").textContent = `Worst frame: ${content.frames[body.worst]}, ${pixels(body.residuals[body.worst])} px`;
  charts[0].show(body.turns, body.notPlaced);
  charts[1].show(body.residuals, body.notPlaced, body.worst);
  byId("dropped").querySelector("caption").textContent = `Dropped tracks: ${body.dropped.length.toLocaleString("en")}`;
  byId("dropped").querySelector("tbody").replaceChildren();
  addDroppedRows();
  scene.reset(body);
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
  const name = `frame ${content.frames[frame]}${isPlaced(body, frame) ? `, ${pixels(body.residuals[frame])} px` : ", not placed"}`;
  byId("frame-name").value = byId("frame").ariaValueText = name;
  byId("hint").textContent = [
    `All ${body.used.length.toLocaleString("en")} points are drawn${coloring === "residual" ? `, from ${low} px in purple to ${high} px in yellow` : ""}.`,
    body.frusta && !body.hasPerspective ? "Without perspective the cameras' distance is not known, only their direction." : "",
    "Drag to turn, scroll to zoom, shift-drag to move.",
  ].join(" ");
  charts.forEach(chart => chart.point(frame));
  scene.draw({ body, frame, coloring, mirror: byId("mirror").checked, through: byId("through").checked });
  isDue = false;
}

// Moving the view leaves the chosen camera.
function moveView(change) {
  byId("through").checked = false;
  change();
  update();
}

function onPointerMove({ buttons, shiftKey, movementX, movementY, offsetX, offsetY, target }) {
  const x = movementX / target.clientHeight, y = movementY / target.clientHeight, track = body.used[scene.pointAt(offsetX, offsetY)];
  if (buttons) moveView(() => (shiftKey || buttons > 1 ? scene.shift(x, y) : scene.turn(-4 * x, 4 * y)));
  target.title = track === undefined ? "" : `track ${content.tracks[track]}, ${pixels(body.trackResiduals[track])} px`;
}

function onKey(event) {
  const turn = { ArrowLeft: [0.1, 0], ArrowRight: [-0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] }[event.key];
  const zoom = { "+": 1.2, "=": 1.2, "-": 1 / 1.2 }[event.key];
  if (!(turn || zoom) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  moveView(() => (turn ? scene.turn(...turn) : scene.zoom(zoom)));
}

function onWheel(event) {
  event.preventDefault();
  moveView(() => scene.zoom(Math.exp(-Math.sign(event.deltaY) / 10)));
}

byId("body").append(...bodies.map(({ used }, k) => element("option", `${k + 1}: ${used.length.toLocaleString("en")} points`)));
byId("coloring").append(...Object.keys(bodies[0].colors).reverse().map(name => element("option", name)));
byId("bodies").hidden = bodies.length < 2;
byId("colorings").hidden = byId("coloring").length < 2;
byId("frame").max = content.frames.length - 1;
for (const id of ["frame", "coloring", "mirror", "through"]) byId(id).oninput = update;
byId("body").oninput = chooseBody;
byId("more").onclick = addDroppedRows;
byId("worst").onclick = () => chooseFrame(body.worst);
byId("reset").onclick = () => moveView(() => scene.reset(body));
Object.assign(scene.canvas, {
  onpointerdown: ({ target, pointerId }) => target.setPointerCapture(pointerId),
  onpointermove: onPointerMove,
  oncontextmenu: event => event.preventDefault(),
  onkeydown: onKey,
  onwheel: onWheel,
});
new ResizeObserver(update).observe(scene.canvas);
chooseBody();
