// Points and cameras on a canvas. Points are drawn pixel by pixel, which needs no GPU and is quick for a million.
// A view is a 3×4 matrix to a picture, a function from there to the canvas's pixels, and a row that gives depth.

const FRUSTUM_PATH = [1, 2, 3, 4, 1, 0, 2, 3, 0, 4];
const SHOWN_FRUSTA = 12, NEAREST = 1e-6;
const PICKING_REACH = 16; // CSS pixels, as of a fingertip

class Scene {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  reset(shape) {
    this.turntable = { yaw: 0.6, pitch: 0.45, distance: 2.4 * shape.reach, x: 0, y: 0 };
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

  draw({ body, shape, frame, coloring, through, picked }) {
    const { canvas, context } = this;
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map(side => Math.ceil(side * devicePixelRatio) || 1);
    this.owners = new Int32Array(canvas.width * canvas.height).fill(-1);
    if (through && !isPlaced(shape, frame)) return;
    const view = through ? this.cameraView(body, shape, frame) : this.turntableView();
    this.drawPoints(shape, body.colors[coloring] ?? body.colors.residual, view);
    context.lineWidth = devicePixelRatio;
    if (picked >= 0) this.drawRing(shape.points.subarray(3 * picked, 3 * picked + 3), view);
    if (through) {
      context.strokeStyle = "#e76f51";
      context.strokeRect(...view.picture);
    } else if (shape.frusta) {
      this.drawCameras(shape, frame, view);
    }
  }

  turntableView() {
    const { yaw, pitch, distance, x, y } = this.turntable, { width, height } = this.canvas;
    const [cy, sy, cp, sp] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
    const right = [cy, 0, sy, x], down = [sp * sy, cp, -sp * cy, y], away = [-cp * sy, sp, cp * cy, distance];
    const focal = 1.2 * Math.min(width, height);
    return { matrix: [...right, ...down, ...away], place: (u, v) => [width / 2 + focal * u, height / 2 + focal * v], depth: away };
  }

  cameraView({ pictures, pictureOfFrame }, { cameras }, frame) {
    const { box: [left, top, right, bottom], lens } = pictures[pictureOfFrame[frame]];
    const { width, height } = this.canvas, matrix = [...cameras.subarray(12 * frame, 12 * frame + 12)];
    const aspect = lens?.aspect ?? 1, distort = lens ? distortion(lens, frame) : (u, v) => [u, v];
    const scale = 0.94 * Math.min(width / (right - left) / aspect, height / (bottom - top)), wide = scale * aspect;
    const sides = [wide * (right - left), scale * (bottom - top)], corner = [(width - sides[0]) / 2, (height - sides[1]) / 2];
    const place = (u, v) => {
      const [x, y] = distort(u, v);
      return [corner[0] + wide * (x - left), corner[1] + scale * (y - top)];
    };
    const [across, down] = [matrix.slice(0, 3), matrix.slice(4, 7)];
    const normal = [0, 1, 2].map(k => across[(k + 1) % 3] * down[(k + 2) % 3] - across[(k + 2) % 3] * down[(k + 1) % 3]);
    return { matrix, place, depth: normal, picture: [...corner, ...sides] };
  }

  drawPoints({ points }, colors, view) {
    const { width, height } = this.canvas, { owners } = this, d = view.depth, count = points.length / 3;
    const image = this.context.createImageData(width, height), pixels = new Uint32Array(image.data.buffer);
    const depths = new Float32Array(width * height).fill(Infinity);
    const side = Math.round(devicePixelRatio * Math.max(1, Math.min(5, 15 / count ** 0.2)));
    for (let k = 0; k < count; k++) {
      const x = points[3 * k], y = points[3 * k + 1], z = points[3 * k + 2], spot = project(view, x, y, z);
      const left = Math.round(spot[0] - side / 2), top = Math.round(spot[1] - side / 2);
      if (!(left >= 0 && top >= 0 && left + side <= width && top + side <= height)) continue;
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

  drawRing(point, view) {
    this.context.beginPath();
    this.context.arc(...project(view, ...point), 8 * devicePixelRatio, 0, 2 * Math.PI);
    this.context.strokeStyle = "#fff";
    this.context.stroke();
  }

  drawCameras(shape, frame, view) {
    const frames = shape.cameras.length / 12, corner = (k, j) => shape.frusta.subarray(15 * k + 3 * j, 15 * k + 3 * j + 3);
    const frustum = k => FRUSTUM_PATH.map(j => corner(k, j)), placed = [...Array(frames).keys()].filter(k => isPlaced(shape, k));
    this.drawLine(Array.from({ length: frames }, (_, k) => corner(k, 0)), view, "#e76f51");
    for (let k = 0; k < placed.length; k += Math.ceil(placed.length / SHOWN_FRUSTA)) this.drawLine(frustum(placed[k]), view, "#e76f5188");
    this.context.lineWidth *= 2;
    this.drawLine(frustum(frame), view, "#fff");
  }

  // It breaks where a point is missing, or behind the viewer.
  drawLine(points, view, color) {
    const { context } = this;
    let isDrawing = false;
    context.beginPath();
    for (const point of points) {
      const spot = project(view, ...point);
      context[isDrawing ? "lineTo" : "moveTo"](...spot); // a canvas ignores NaN
      isDrawing = !Number.isNaN(spot[0]);
    }
    context.strokeStyle = color;
    context.stroke();
  }

  // The number of the nearest point that is drawn within reach of the pointer, or -1.
  pointNear(x, y) {
    const { width, height } = this.canvas, [column, row, reach] = [x, y, PICKING_REACH].map(value => Math.round(value * devicePixelRatio));
    let nearest = -1, least = reach;
    for (let j = Math.max(row - reach, 0); j < Math.min(row + reach, height); j++) {
      for (let i = Math.max(column - reach, 0); i < Math.min(column + reach, width); i++) {
        const owner = this.owners?.[j * width + i], distance = Math.hypot(i - column, j - row);
        if (owner >= 0 && distance < least) [nearest, least] = [owner, distance];
      }
    }
    return nearest;
  }
}

// To the canvas's pixels. NaN for a point that is missing, or behind the viewer.
function project({ matrix: m, place }, x, y, z) {
  const w = m[8] * x + m[9] * y + m[10] * z + m[11], divisor = w > NEAREST ? w : NaN;
  return place((m[0] * x + m[1] * y + m[2] * z + m[3]) / divisor, (m[4] * x + m[5] * y + m[6] * z + m[7]) / divisor);
}

function isPlaced(shape, frame) {
  return !Number.isNaN(shape.cameras[12 * frame]);
}
