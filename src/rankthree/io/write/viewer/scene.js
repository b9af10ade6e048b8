// Points and cameras on a canvas. Points are drawn pixel by pixel, which needs no GPU and is quick for a million.
// A view is a 3×4 matrix to the canvas's pixels, and a row that gives depth.

const FRUSTUM_PATH = [1, 2, 3, 4, 1, 0, 2, 3, 0, 4];
const SHOWN_FRUSTA = 12, NEAREST = 1e-6;

class Scene {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  reset(body) {
    this.turntable = { yaw: 0.6, pitch: 0.45, distance: 2.4 * body.reach, x: 0, y: 0 };
  }

  // About the vertical only, so that the model never tips.
  turn(yaw, pitch) {
    this.turntable.yaw += yaw;
    this.turntable.pitch = Math.max(-1.55, Math.min(1.55, this.turntable.pitch + pitch));
  }

  zoom(factor) {
    this.turntable.distance /= factor;
  }

  shift(x, y) {
    this.turntable.x += x * this.turntable.distance;
    this.turntable.y += y * this.turntable.distance;
  }

  draw(state) {
    const { canvas, context } = this, { body, frame } = state;
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map(side => Math.ceil(side * devicePixelRatio) || 1);
    const isThrough = state.through && isPlaced(body, frame);
    const view = isThrough ? this.cameraView(body, frame) : this.turntableView(state.mirror);
    this.drawPoints(body, body.colors[state.coloring] ?? body.colors.residual, view);
    context.lineWidth = devicePixelRatio;
    if (isThrough) {
      context.strokeStyle = "#e76f51";
      context.strokeRect(...view.picture);
    } else if (body.frusta) {
      this.drawCameras(body, frame, view);
    }
  }

  turntableView(mirror) {
    const { yaw, pitch, distance, x, y } = this.turntable, { width, height } = this.canvas;
    const [cy, sy, cp, sp] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)], z = mirror ? -1 : 1;
    const right = [cy, 0, z * sy, x], down = [sp * sy, cp, -z * sp * cy, y], away = [-cp * sy, sp, z * cp * cy, distance];
    const row = (axis, middle) => axis.map((value, k) => 1.2 * Math.min(width, height) * value + middle * away[k]);
    return { matrix: [...row(right, width / 2), ...row(down, height / 2), ...away], depth: away };
  }

  cameraView(body, frame) {
    const { width, height } = this.canvas, [left, top, right, bottom] = body.box;
    const [across, down, away] = [0, 4, 8].map(start => [...body.cameras.subarray(12 * frame + start, 12 * frame + start + 4)]);
    const scale = 0.94 * Math.min(width / (right - left) / body.aspect, height / (bottom - top)), wide = scale * body.aspect;
    const row = (axis, factor, middle, pixel) => axis.map((value, k) => factor * value + (middle - factor * pixel) * away[k]);
    const matrix = [...row(across, wide, width / 2, (left + right) / 2), ...row(down, scale, height / 2, (top + bottom) / 2), ...away];
    const normal = [0, 1, 2].map(k => across[(k + 1) % 3] * down[(k + 2) % 3] - across[(k + 2) % 3] * down[(k + 1) % 3]);
    const sides = [wide * (right - left), scale * (bottom - top)];
    return { matrix, depth: [...normal, 0], picture: [(width - sides[0]) / 2, (height - sides[1]) / 2, ...sides] };
  }

  drawPoints({ points }, colors, { matrix: m, depth: d }) {
    const { width, height } = this.canvas, count = points.length / 3;
    const image = this.context.createImageData(width, height), pixels = new Uint32Array(image.data.buffer);
    const depths = new Float32Array(width * height).fill(Infinity), owners = (this.owners = new Int32Array(width * height).fill(-1));
    const side = Math.round(devicePixelRatio * Math.max(1, Math.min(5, 15 / count ** 0.2)));
    for (let k = 0; k < count; k++) {
      const x = points[3 * k], y = points[3 * k + 1], z = points[3 * k + 2], w = m[8] * x + m[9] * y + m[10] * z + m[11];
      const left = Math.round((m[0] * x + m[1] * y + m[2] * z + m[3]) / w - side / 2);
      const top = Math.round((m[4] * x + m[5] * y + m[6] * z + m[7]) / w - side / 2);
      if (!(w > NEAREST && left >= 0 && top >= 0 && left + side <= width && top + side <= height)) continue;
      const depth = d[0] * x + d[1] * y + d[2] * z, color = 0xff000000 | (colors[3 * k + 2] << 16) | (colors[3 * k + 1] << 8) | colors[3 * k];
      for (let row = top; row < top + side; row++) {
        for (let at = row * width + left; at < row * width + left + side; at++) {
          if (depth < depths[at]) {
            depths[at] = depth;
            pixels[at] = color;
            owners[at] = k;
          }
        }
      }
    }
    this.context.putImageData(image, 0, 0);
  }

  drawCameras(body, frame, view) {
    const frames = body.residuals.length, corner = (k, j) => body.frusta.subarray(15 * k + 3 * j, 15 * k + 3 * j + 3);
    const frustum = k => FRUSTUM_PATH.map(j => corner(k, j)), placed = [...Array(frames).keys()].filter(k => isPlaced(body, k));
    this.drawLine(Array.from({ length: frames }, (_, k) => corner(k, 0)), view, "#e76f51");
    for (let k = 0; k < placed.length; k += Math.ceil(placed.length / SHOWN_FRUSTA)) this.drawLine(frustum(placed[k]), view, "#e76f5188");
    this.context.lineWidth *= 2;
    this.drawLine(frustum(frame), view, "#fff");
  }

  // It breaks where a point is missing, or behind the viewer.
  drawLine(points, { matrix: m }, color) {
    const { context } = this;
    let isDrawing = false;
    context.beginPath();
    for (const [x, y, z] of points) {
      const [u, v, w] = [0, 4, 8].map(k => m[k] * x + m[k + 1] * y + m[k + 2] * z + m[k + 3]);
      if (w > NEAREST) context[isDrawing ? "lineTo" : "moveTo"](u / w, v / w);
      isDrawing = w > NEAREST;
    }
    context.strokeStyle = color;
    context.stroke();
  }

  // The number of the point that is drawn under the pointer, or -1.
  pointAt(x, y) {
    return this.owners?.[Math.round(y * devicePixelRatio) * this.canvas.width + Math.round(x * devicePixelRatio)] ?? -1;
  }
}

function isPlaced(body, frame) {
  return !Number.isNaN(body.cameras[12 * frame]);
}
