// What a mouse, fingers, a wheel and keys ask of a view: to turn, shift, zoom, or pick a point.

const TAP_SLACK = 5; // pixels that a pointer may slip, and still tap
const WHEEL_PIXELS = [1, 33, 600]; // for each `deltaMode`: a pixel, a line, a page
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_ZOOMS = { "+": 1.2, "=": 1.2, "-": 1 / 1.2 };

class Gestures {
  // `turn` and `shift` get distances in heights of the element, and `pick` and `hover` a place in its pixels.
  constructor(element, actions) {
    Object.assign(this, { element, actions, pointers: new Map(), isDragging: false });
    Object.assign(element, {
      onpointerdown: event => this.press(event),
      onpointermove: event => this.move(event),
      onpointerup: event => this.release(event),
      onpointercancel: event => this.pointers.delete(event.pointerId),
      oncontextmenu: event => event.preventDefault(),
      onwheel: event => this.roll(event),
      onkeydown: event => this.type(event),
    });
  }

  press({ pointerId, offsetX, offsetY }) {
    this.element.setPointerCapture(pointerId);
    this.pointers.set(pointerId, [offsetX, offsetY]);
    this.isDragging = this.pointers.size > 1;
  }

  move({ pointerId, offsetX, offsetY, shiftKey, buttons }) {
    const last = this.pointers.get(pointerId);
    if (!last) return this.actions.hover(offsetX, offsetY);
    this.isDragging ||= Math.hypot(offsetX - last[0], offsetY - last[1]) > TAP_SLACK;
    if (!this.isDragging) return;
    const before = this.grip();
    this.pointers.set(pointerId, [offsetX, offsetY]);
    const after = this.grip(), height = this.element.clientHeight;
    const isShift = shiftKey || buttons > 1 || this.pointers.size > 1;
    this.actions[isShift ? "shift" : "turn"]((after.x - before.x) / height, (after.y - before.y) / height);
    if (before.spread && after.spread) this.actions.zoom(after.spread / before.spread);
  }

  release({ pointerId, offsetX, offsetY }) {
    if (this.pointers.delete(pointerId) && !this.isDragging) this.actions.pick(offsetX, offsetY);
  }

  // The middle of the pointers that are down, and their mean distance from it.
  grip() {
    const places = [...this.pointers.values()], mean = of => places.reduce((sum, place) => sum + of(place), 0) / places.length;
    const x = mean(place => place[0]), y = mean(place => place[1]);
    return { x, y, spread: mean(place => Math.hypot(place[0] - x, place[1] - y)) };
  }

  roll(event) {
    event.preventDefault();
    this.actions.zoom(Math.exp(-event.deltaY * WHEEL_PIXELS[event.deltaMode] / 1000));
  }

  type(event) {
    const direction = KEY_DIRECTIONS[event.key], zoom = KEY_ZOOMS[event.key];
    if (!(direction || zoom) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (zoom) this.actions.zoom(zoom);
    else this.actions[event.shiftKey ? "shift" : "turn"](direction[0] / 40, direction[1] / 40);
  }
}
