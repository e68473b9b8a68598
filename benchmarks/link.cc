// Times the link between two ranks, for the cost model of docs/distributed.md. It uses nothing of lodc.

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <vector>

namespace {

struct Times {
  double exchange;
  double copy_and_add;
};

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// In seconds. Each message has just been written, as a gradient has, so that no cache already holds it.
Times time_message(int other, int count) {
  std::vector<float> gradient(count);
  std::vector<float> sent(count);
  std::vector<float> received(count);
  std::vector<double> exchanges;
  std::vector<double> sums;
  while (exchanges.size() < 50) {
    const double start = MPI_Wtime();
    std::ranges::copy(gradient, sent.begin());
    const double copied = MPI_Wtime();
    MPI_Barrier(MPI_COMM_WORLD);
    const double ready = MPI_Wtime();
    MPI_Sendrecv(sent.data(), count, MPI_FLOAT, other, 0, received.data(), count, MPI_FLOAT, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    const double arrived = MPI_Wtime();
    std::ranges::transform(sent, received, gradient.begin(), std::plus());
    exchanges.push_back(arrived - ready);
    sums.push_back(copied - start + MPI_Wtime() - arrived);
  }
  return {median(exchanges), median(sums)};
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks == 2) {
    constexpr int bytes = 1 << 20;
    const Times small = time_message(1 - rank, 2);
    const Times large = time_message(1 - rank, bytes / sizeof(float));
    if (rank == 0) {
      std::printf("{\"latency\": %g, \"wire\": %g, \"memory\": %g}\n", small.exchange, large.exchange / bytes,
                  large.copy_and_add / bytes);
    }
  } else {
    std::fputs("usage: mpirun -n 2 lodc-link\n", stderr);
  }
  MPI_Finalize();
  return ranks == 2 ? 0 : 2;
}
