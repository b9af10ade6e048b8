// Bundle adjustment by Ceres, as a peer: scaled orthographic cameras, pinholes that share a focal length, or BAL's.

#include <ceres/ceres.h>
#include <ceres/rotation.h>

namespace {

// A camera is an axis-angle rotation, a scale and a shift.
struct Scaled {
  double x, y;

  template <typename T>
  bool operator()(const T* camera, const T* point, T* residual) const {
    T turned[3];
    ceres::AngleAxisRotatePoint(camera, point, turned);
    residual[0] = camera[3] * turned[0] + camera[4] - x;
    residual[1] = camera[3] * turned[1] + camera[5] - y;
    return true;
  }
};

// A camera is an axis-angle rotation and a position. Pixels are measured from the principal point.
struct Pinhole {
  double x, y;

  template <typename T>
  bool operator()(const T* camera, const T* point, const T* focal, T* residual) const {
    const T offset[3] = {point[0] - camera[3], point[1] - camera[4], point[2] - camera[5]};
    T seen[3];
    ceres::AngleAxisRotatePoint(camera, offset, seen);
    residual[0] = focal[0] * seen[0] / seen[2] - x;
    residual[1] = focal[0] * seen[1] / seen[2] - y;
    return true;
  }
};

// BAL's nine numbers, in our axes: an axis-angle rotation, a translation, the focal length and two radial coefficients.
struct Bal {
  double x, y;

  template <typename T>
  bool operator()(const T* camera, const T* point, T* residual) const {
    T seen[3];
    ceres::AngleAxisRotatePoint(camera, point, seen);
    const T depth = seen[2] + camera[5];
    const T u = (seen[0] + camera[3]) / depth;
    const T v = (seen[1] + camera[4]) / depth;
    const T square = u * u + v * v;
    const T scale = camera[6] * (1.0 + square * (camera[7] + square * camera[8]));
    residual[0] = scale * u - x;
    residual[1] = scale * v - y;
    return true;
  }
};

struct StopAt : ceres::IterationCallback {
  double cost;

  explicit StopAt(double cost) : cost(cost) {}

  ceres::CallbackReturnType operator()(const ceres::IterationSummary& summary) override {
    const bool is_done = summary.step_is_successful && summary.cost <= cost;
    return is_done ? ceres::SOLVER_TERMINATE_SUCCESSFULLY : ceres::SOLVER_CONTINUE;
  }
};

}  // namespace

// The problem keeps pointers into `cameras`, `points` and any `focal`, which `solve` changes in place.
extern "C" ceres::Problem* build(long count, const long* frame, const long* track, const double* xy,
                                 double* cameras, double* points, double* focal) {
  auto* problem = new ceres::Problem;
  for (long k = 0; k < count; ++k) {
    double *camera = cameras + 6 * frame[k], *point = points + 3 * track[k];
    if (focal) {
      auto* cost = new ceres::AutoDiffCostFunction<Pinhole, 2, 6, 3, 1>(new Pinhole{xy[2 * k], xy[2 * k + 1]});
      problem->AddResidualBlock(cost, nullptr, camera, point, focal);
    } else {
      auto* cost = new ceres::AutoDiffCostFunction<Scaled, 2, 6, 3>(new Scaled{xy[2 * k], xy[2 * k + 1]});
      problem->AddResidualBlock(cost, nullptr, camera, point);
    }
  }
  return problem;
}

extern "C" ceres::Problem* build_bal(long count, const long* frame, const long* track, const double* xy,
                                     double* cameras, double* points) {
  auto* problem = new ceres::Problem;
  for (long k = 0; k < count; ++k) {
    auto* cost = new ceres::AutoDiffCostFunction<Bal, 2, 9, 3>(new Bal{xy[2 * k], xy[2 * k + 1]});
    problem->AddResidualBlock(cost, nullptr, cameras + 9 * frame[k], points + 3 * track[k]);
  }
  return problem;
}

// Gives the sum of squares. It stops once that is under `enough`, or a step gains less than `tolerance` of it.
extern "C" double solve(ceres::Problem* problem, const char* solver, int threads, double tolerance, double enough) {
  ceres::Solver::Options options;
  ceres::StringToLinearSolverType(solver, &options.linear_solver_type);
  options.preconditioner_type = ceres::SCHUR_JACOBI;
  options.function_tolerance = tolerance;
  options.max_num_iterations = 200;
  options.num_threads = threads;
  options.logging_type = ceres::SILENT;
  StopAt stop(enough / 2);
  options.callbacks.push_back(&stop);
  ceres::Solver::Summary summary;
  ceres::Solve(options, problem, &summary);
  return 2 * summary.final_cost;
}
