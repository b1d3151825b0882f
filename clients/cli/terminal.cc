#include "clients/cli/terminal.h"

#include <curses.h>
#include <unistd.h>

#include <algorithm>

namespace vrnic::cli {

std::unique_ptr<Terminal> Terminal::Open() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return nullptr;
  if (newterm(nullptr, stdout, stdin) == nullptr) return nullptr;
  auto terminal = std::make_unique<Terminal>();
  if (tigetstr("cup") == nullptr) return nullptr;
  cbreak();
  noecho();
  keypad(stdscr, true);
  curs_set(0);
  return terminal;
}

Terminal::~Terminal() { endwin(); }

void Terminal::Draw(const std::vector<Line>& lines, const std::string& footer) {
  werase(stdscr);
  for (int row = 0; row < std::min<int>(LINES - 1, lines.size()); ++row) {
    mvaddnstr(row, 0, lines[row].text.c_str(), COLS);
    if (lines[row].heading) mvchgat(row, 0, -1, A_REVERSE, 0, nullptr);
  }
  mvaddnstr(LINES - 1, 0, footer.c_str(), COLS - 1);
  wrefresh(stdscr);
}

std::optional<int> Terminal::AwaitKey(std::chrono::milliseconds most) {
  wtimeout(stdscr, static_cast<int>(std::max<int64_t>(most.count(), 0)));
  const int key = wgetch(stdscr);
  if (key == ERR) return std::nullopt;
  return key;
}

}  // namespace vrnic::cli
