// What started this process, if that was mpirun or the like. No MPI is needed, as launchers speak PMI or PMIx.
#pragma once

#include <memory>
#include <string>

namespace perftest {

class Launcher {
 public:
  static constexpr std::size_t kLongestValue = 250;  // Slurm's PMI takes little more.

  // Null if there is none.
  [[nodiscard]] static std::unique_ptr<Launcher> find();
  virtual ~Launcher() = default;

  // In a job of two, gives the other rank's value, which has no spaces.
  [[nodiscard]] virtual std::string exchange(const std::string& value) = 0;

  [[nodiscard]] unsigned rank() const { return rank_; }
  [[nodiscard]] unsigned size() const { return size_; }

 protected:
  unsigned rank_ = 0;
  unsigned size_ = 0;
};

// MPICH's Hydra and its kin, and srun --mpi=pmi2.
[[nodiscard]] std::unique_ptr<Launcher> connect_pmi();
// Open MPI's mpirun, and srun --mpi=pmix.
[[nodiscard]] std::unique_ptr<Launcher> connect_pmix();

}  // namespace perftest
