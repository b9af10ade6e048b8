// A value for each frame, with the frames that were not placed, the other pieces of the shot, and a cursor.

const CHART = { width: 350, height: 96, left: 46, top: 6, bottom: 80 };

class Chart {
  constructor(figure, labels, choose) {
    Object.assign(this, { figure, labels, svg: figure.querySelector("svg") });
    this.svg.setAttribute("viewBox", `0 0 ${CHART.width} ${CHART.height}`);
    this.svg.onclick = ({ offsetX }) => {
      const share = (offsetX * CHART.width / this.svg.clientWidth - CHART.left) / (CHART.width - CHART.left - 4);
      choose(Math.round(share * (labels.length - 1)));
    };
  }

  show(values, { notPlaced, pieces }, worst) {
    this.figure.hidden = !values;
    this.svg.replaceChildren();
    if (!values) return;
    const { width, left, top, bottom } = CHART, most = values.reduce((a, b) => (b > a ? b : a), 1e-9);
    const y = value => bottom - (bottom - top) * value / most, [first, last] = [this.labels[0], this.labels.at(-1)];
    for (const [start, stop] of notPlaced) {
      this.add("rect", { class: "gap", x: this.x(start) - 1, y: top, width: this.x(stop - 1) - this.x(start) + 2, height: bottom - top });
    }
    for (const [start, stop] of pieces) this.add("path", { class: "piece", d: `M${this.x(start)} ${top}H${this.x(stop - 1)}` });
    const steps = Array.from(values, (value, k) => (Number.isNaN(value) ? "" : `${values[k - 1] >= 0 ? "L" : "M"}${this.x(k)} ${y(value)}`));
    this.add("path", { class: "axis", d: `M${left} ${top}V${bottom}H${width}` });
    this.add("path", { class: "line", d: steps.join("") });
    if (worst !== undefined) this.add("circle", { class: "worst", cx: this.x(worst), cy: y(values[worst]), r: 3.5 });
    this.add("text", { x: left - 4, y: top + 5, "text-anchor": "end" }, Number(most.toPrecision(3)));
    this.add("text", { x: left - 4, y: bottom, "text-anchor": "end" }, 0);
    this.add("text", { x: left, y: bottom + 13 }, first.slice(-24));
    this.add("text", { x: width, y: bottom + 13, "text-anchor": "end" }, last.slice(-24));
    this.cursor = this.add("path", { class: "cursor" });
  }

  point(frame) {
    this.cursor?.setAttribute("d", `M${this.x(frame)} ${CHART.top}V${CHART.bottom}`);
  }

  x(frame) {
    return CHART.left + (CHART.width - CHART.left - 4) * frame / Math.max(this.labels.length - 1, 1);
  }

  add(tag, attributes, text = "") {
    const element = this.svg.appendChild(document.createElementNS(this.svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return element;
  }
}
