#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace vrnic::cli {

// The whole terminal, for as long as this exists.
class Terminal {
 public:
  struct Line {
    std::string text;
    bool heading = false;
  };

  // Null unless stdin and stdout are a terminal whose cursor can be moved.
  static std::unique_ptr<Terminal> Open();
  ~Terminal();

  // What does not fit is cut off, but the footer always has the last line.
  void Draw(const std::vector<Line>& lines, const std::string& footer);
  // Nothing if the time runs out. A change of size counts as a key.
  std::optional<int> AwaitKey(std::chrono::milliseconds most);
};

}  // namespace vrnic::cli
