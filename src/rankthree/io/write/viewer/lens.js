// OpenCV's distortion, as in `Lens.project`. Each model bends a point (x, y) of the plane at a focal length of 1.

const LENS_MODELS = {
  pinhole: ({ k1 = 0, k2 = 0, k3 = 0, p1 = 0, p2 = 0 }) => (x, y) => {
    const square = x * x + y * y, factor = 1 + square * (k1 + square * (k2 + square * k3));
    return [factor * x + 2 * p1 * x * y + p2 * (square + 2 * x * x), factor * y + 2 * p2 * x * y + p1 * (square + 2 * y * y)];
  },
  fisheye: ({ k1 = 0, k2 = 0, k3 = 0, k4 = 0 }) => (x, y) => {
    const radius = Math.hypot(x, y) || 1e-12, angle = Math.atan(radius), square = angle * angle;
    const factor = angle / radius * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4))));
    return [factor * x, factor * y];
  },
};

// A function from an ideal lens's pixel to this one's, in a frame. It gives NaN beyond what the lens can show.
function distortion({ model, coefficients, focals, center: [cx, cy], aspect, skew, widest }, frame) {
  const bend = LENS_MODELS[model](coefficients), focal = focals[frame % focals.length];
  return (u, v) => {
    const y = (v - cy) / aspect / focal, x = (u - cx) / focal - skew * y;
    const [across, down] = x * x + y * y < widest * widest ? bend(x, y) : [NaN, NaN];
    return [cx + focal * (across + skew * down), cy + focal * aspect * down];
  };
}
