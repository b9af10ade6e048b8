// Bundle adjustment of scaled orthographic cameras by Ceres, as a peer for tracks with gaps.

#include <ceres/ceres.h>
#include <ceres/rotation.h>

namespace {

// A camera is an axis-angle rotation, a scale and a shift.
struct Reprojection {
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

}  // namespace

// The problem keeps pointers into `cameras` and `points`, which `solve` changes in place.
extern "C" ceres::Problem* build(long count, const long* frame, const long* track, const double* xy,
                                 double* cameras, double* points) {
  auto* problem = new ceres::Problem;
  for (long k = 0; k < count; ++k) {
    auto* cost = new ceres::AutoDiffCostFunction<Reprojection, 2, 6, 3>(new Reprojection{xy[2 * k], xy[2 * k + 1]});
    problem->AddResidualBlock(cost, nullptr, cameras + 6 * frame[k], points + 3 * track[k]);
  }
  return problem;
}

extern "C" double solve(ceres::Problem* problem, int threads) {
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::ITERATIVE_SCHUR;
  options.preconditioner_type = ceres::SCHUR_JACOBI;
  options.function_tolerance = 1e-5;  // as ours
  options.num_threads = threads;
  ceres::Solver::Summary summary;
  ceres::Solve(options, problem, &summary);
  return summary.final_cost;
}
