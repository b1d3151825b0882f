// A vrnicd of one test's own.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace vrnic::test {

class Daemon {
 public:
  // Returns once it is ready. Throws if it does not start.
  explicit Daemon(const std::vector<std::string>& options);
  Daemon(const Daemon&) = delete;
  // Stops it, and shows its log if the test has failed.
  ~Daemon();

  // Fails the test unless it exits with 0, as it does not after a sanitizer's report.
  void Stop();
  void Kill();

  const std::string& runtime_dir() const { return runtime_dir_; }

 private:
  std::string Log() const;

  std::string runtime_dir_;
  pid_t pid_ = 0;
};

// Starts a program, which is killed if this one ends. `input` and `output` become its stdin and
// stdout, and `errors` its stderr.
pid_t StartProgram(const std::vector<std::string>& arguments, int input, int output, int errors);

}  // namespace vrnic::test
