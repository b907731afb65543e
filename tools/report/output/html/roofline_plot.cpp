#include "tools/report/output/html/roofline_plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "tools/report/table/text.h"
#include "tools/report/util/errors.h"
#include "tools/report/util/escape.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace plot {
namespace {

constexpr double kWidth = 800, kHeight = 500, kLeft = 88, kRight = 784, kTop = 44, kBottom = 432;
constexpr double kLetter = 6.8, kLine = 14;  // The room that text takes.
constexpr size_t kMaxPoints = 20, kLongestLabel = 30;
constexpr uint64_t kLeastPart = 200;  // A point has at least a 200th of the longest one's time.
constexpr double kMostReuse = 300;

constexpr std::string_view kText = "var(--plot-text,#1f2328)", kGrid = "var(--plot-grid,#e3e6ea)",
                           kRoof = "var(--plot-roof,#59636e)", kGround = "var(--plot-ground,#fff)";

struct Level {
  std::string_view name, label, colour;
  std::string_view outline;  // Of its marker, around the origin and about 2 wide.
};
constexpr Level kLevels[] = {
    {"l1", "L1", "var(--plot-l1,#0969da)", "M-1 0A1 1 0 1 0 1 0A1 1 0 1 0-1 0"},
    {"l2", "L2", "var(--plot-l2,#1a7f37)", "M-.9-.9H.9V.9H-.9Z"},
    {"l3", "L3", "var(--plot-l3,#8250df)", "M0-1.25L1.25 0L0 1.25L-1.25 0Z"},
    {"dram", "DRAM", "var(--plot-dram,#bc4c00)", "M0-1.2L1.1.8H-1.1Z"}};

// Beyond these, a figure comes from a damaged file, or from a stray instruction in a long copy.
bool is_plottable(const Cell& cell) { return cell.share() > 1e-5 && cell.share() < 1e9; }

// Logarithmic. It starts at a power of ten, and has at least one more.
struct Axis {
  double from, to;  // Pixels.
  double low = HUGE_VAL, high = -HUGE_VAL;

  void hold(double value) {
    low = std::min(low, std::floor(std::log10(value) - 0.3));
    high = std::max({high, std::log10(value) + 0.3, low + 1.3});
  }
  double least() const { return std::pow(10, low); }
  double most() const { return std::pow(10, high); }
  double decade() const { return (to - from) / (high - low); }
  double operator()(double value) const { return from + (std::log10(value) - low) * decade(); }

  // Calls `draw` with each tick's pixel, and with a label at the powers of ten.
  void each_tick(const auto& draw) const {
    for (int power = static_cast<int>(low); power <= high; ++power) {
      const double value = std::pow(10, power);
      draw((*this)(value), power < 0 ? fmt::format("{:g}", value)
                                     : count_text(static_cast<uint64_t>(std::llround(value))));
      for (int times = 2; times < 10 && times * value < most(); ++times) {
        draw((*this)(times * value), "");
      }
    }
  }
};

struct Box {
  double left, top, right, bottom;

  bool meets(const Box& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

struct Roof {
  std::string label;
  std::string_view colour;
  double value;
};

class Plot {
 public:
  Plot(const Table& table, const Table& ceilings, std::string_view device) : table_(table) {
    for (const Row& row : table.rows) {
      if (table.at(row, "device").text() != device) continue;
      if (is_plottable(table.at(row, "gflops")) && !marks_of(row).empty()) {
        rows_.push_back(&row);
      } else {
        ++unplottable_;
      }
    }
    std::ranges::stable_sort(rows_, std::greater(), [&](const Row* row) { return time_of(*row); });
    const size_t all = rows_.size();
    rows_.resize(std::min(all, kMaxPoints));
    while (!rows_.empty() && time_of(*rows_.back()) < time_of(*rows_.front()) / kLeastPart) {
      rows_.pop_back();
    }
    too_short_ = all - rows_.size();
    for (const Row* row : rows_) {
      for (const auto& mark : marks_of(*row)) x_.hold(mark.second);
      y_.hold(table.at(*row, "gflops").share());
    }
    if (!rows_.empty()) take_roofs(ceilings, device);
  }

  std::string svg(std::string_view title) && {
    if (rows_.empty()) return "";
    svg_ = fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}" )"
        R"(data-table="{4}" data-device="{5}" )"
        R"(role="group" aria-label="{2}" font-family="sans-serif" font-size="12" style="fill:{3}">)"
        "\n",
        kWidth, kHeight, title, kText, table_.name, table_.at(*rows_[0], "device").text());
    text(kLeft, 24, title, R"(font-size="15" font-weight="bold")");
    draw_axes();
    for (const Row* row : rows_) reserve_marks(*row);
    draw_roofs();
    for (auto row = rows_.rbegin(); row != rows_.rend(); ++row) draw_point(**row);
    for (const Row* row : rows_) label_point(*row);
    draw_legend();
    text(kLeft, kHeight - 10, caption(), R"(font-size="11")", kRoof);
    return std::move(svg_) + "</svg>\n";
  }

 private:
  uint64_t time_of(const Row& row) const { return table_.at(row, "all_ns").count(); }

  std::string caption() const {
    std::string words = "Larger marks took longer.";
    if (too_short_ > 0) words += fmt::format(" Left out as shorter: {}.", count_text(too_short_));
    if (unplottable_ > 0) {
      words += fmt::format(" Without FLOP or bytes to plot: {}.", count_text(unplottable_));
    }
    return slopes_.empty() && flats_.empty() ? words + " The roofs are unavailable." : words;
  }

  // The point's intensity at each level that has one.
  std::vector<std::pair<const Level*, double>> marks_of(const Row& row) const {
    std::vector<std::pair<const Level*, double>> marks;
    for (const Level& level : kLevels) {
      const Cell& intensity = table_.at(row, fmt::format("intensity_{}", level.name));
      // The stray lines of data that fit would stretch the axis, and lie far from any roof.
      const bool is_stray = table_.at(row, "device").text() == "cpu" && !marks.empty() &&
                            intensity.share() > kMostReuse * marks.front().second;
      if (is_plottable(intensity) && !is_stray) marks.emplace_back(&level, intensity.share());
    }
    return marks;
  }

  // Only the arithmetic that some point does gets its roof.
  void take_roofs(const Table& ceilings, std::string_view device) {
    std::map<std::string, double> values;  // With --by-rank, the highest of any rank.
    for (const Row& row : ceilings.rows) {
      if (ceilings.at(row, "device").text() != device) continue;
      if (!is_plottable(ceilings.at(row, "value"))) continue;
      double& value = values[ceilings.at(row, "name").text()];
      value = std::max(value, ceilings.at(row, "value").share());
    }
    for (const Level& level : kLevels) {
      const auto found = values.find(std::string(level.name));
      if (found == values.end()) continue;
      slopes_.push_back({fmt::format("{} {}", level.label, rate(found->second, "B/s")),
                         level.colour, found->second});
    }
    static constexpr std::string_view kArithmetic[][3] = {
        {"tensor", "flop_tensor", "Tensor"},         {"fp16_fma", "flop_fp16", "FP16 FMA"},
        {"fp32_fma", "flop_fp32", "FP32 FMA"},       {"fp64_fma", "flop_fp64", "FP64 FMA"},
        {"fp32_scalar", "flop_fp32", "FP32 scalar"}, {"fp64_scalar", "flop_fp64", "FP64 scalar"}};
    for (const auto& kind : kArithmetic) {
      const auto found = values.find(std::string(kind[0]));
      if (found == values.end() || std::ranges::none_of(rows_, [&](const Row* row) {
            return table_.at(*row, kind[1]).share() > 0.01 * table_.at(*row, "flop").share();
          })) {
        continue;
      }
      flats_.push_back(
          {fmt::format("{} {}", kind[2], rate(found->second, "FLOP/s")), kRoof, found->second});
      y_.hold(found->second);
      for (const Roof& slope : slopes_) x_.hold(found->second / slope.value);
    }
  }

  static std::string rate(double giga, std::string_view unit) {
    return number_text(giga * 1e9) + std::string(unit);  // It ends with a prefix, such as G.
  }

  // An outline in the ground's colour keeps it legible where a line crosses it.
  void text(double x, double y, std::string_view words, std::string_view attributes = "",
            std::string_view colour = kText) {
    svg_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {} style="fill:{};stroke:{}" )"
                        R"(stroke-width="3" stroke-linejoin="round" paint-order="stroke">{}</text>)"
                        "\n",
                        x, y, attributes, colour, kGround, xml_text(words));
  }

  void line(const Box& ends, std::string_view colour, double width = 1) {
    svg_ += fmt::format(
        "<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" style=\"stroke:{}\" stroke-width=\"{}\"/>\n",
        ends.left, ends.top, ends.right, ends.bottom, colour, width);
  }

  void marker(const Level& level, double x, double y, double radius) {
    svg_ += fmt::format(R"~(<path d="{}" transform="translate({:.1f} {:.1f}) scale({:.1f})" )~"
                        R"(style="fill:{}" fill-opacity=".85"/>)",
                        level.outline, x, y, radius, level.colour);
  }

  void reserve_marks(const Row& row) {
    const double y = y_(table_.at(row, "gflops").share()), radius = radius_of(row);
    const auto marks = marks_of(row);
    for (const auto& mark : marks) {
      const double x = x_(mark.second), first = x_(marks.front().second);
      taken_.push_back({std::min(x, first), y, std::max(x, first), y});
      taken_.push_back({x - radius, y - radius, x + radius, y + radius});
    }
  }

  // Takes the room if it is free.
  bool claim(const Box& box) {
    if (box.left < kLeft || box.right > kRight || box.top < kTop - kLine || box.bottom > kBottom ||
        std::ranges::any_of(taken_, [&](const Box& other) { return box.meets(other); })) {
      return false;
    }
    taken_.push_back(box);
    return true;
  }

  void draw_axes() {
    x_.each_tick([&](double x, const std::string& label) {
      if (label.empty()) return line({x, kBottom - 4, x, kBottom}, kRoof, 0.5);
      line({x, kTop, x, kBottom}, kGrid);
      text(x, kBottom + 17, label, R"(text-anchor="middle")");
    });
    y_.each_tick([&](double y, const std::string& label) {
      if (label.empty()) return line({kLeft, y, kLeft + 4, y}, kRoof, 0.5);
      line({kLeft, y, kRight, y}, kGrid);
      text(kLeft - 7, y + 4, label, R"(text-anchor="end")");
    });
    text((kLeft + kRight) / 2, kBottom + 38, "Intensity, FLOP a byte", R"(text-anchor="middle")");
    text(-(kTop + kBottom) / 2, 16, "GFLOP/s", R"~(text-anchor="middle" transform="rotate(-90)")~");
  }

  void draw_roofs() {
    double peak = flats_.empty() ? y_.most() : 0, widest = 0;
    for (const Roof& flat : flats_) peak = std::max(peak, flat.value);
    for (const Roof& slope : slopes_) widest = std::max(widest, slope.value);
    for (const Roof& flat : flats_) {
      const double y = y_(flat.value);
      taken_.push_back({widest > 0 ? x_(flat.value / widest) : kLeft, y, kRight, y});
      line(taken_.back(), flat.colour, 1.5);
    }
    for (const Roof& flat : flats_) label_flat(flat);
    const double angle = std::atan2(y_.decade(), x_.decade());
    for (const Roof& slope : slopes_) {
      const double from = std::max(x_.least(), y_.least() / slope.value);
      const double to = std::min(x_.most(), peak / slope.value);
      if (from >= to) continue;
      const Box ends{x_(from), y_(from * slope.value), x_(to), y_(to * slope.value)};
      line(ends, slope.colour, 1.5);
      label_slope(slope, ends, angle);
    }
  }

  // As far right as there is room: above the line, or else below it.
  void label_flat(const Roof& flat) {
    const double y = y_(flat.value), width = kLetter * static_cast<double>(flat.label.size());
    const auto draw = [&](double right, double top) {
      text(right, top + kLine - 3, flat.label, R"(text-anchor="end")");
    };
    for (int step = 0; step < 40; ++step) {
      const double right = kRight - 4 - 8 * step;
      for (const double top : {y - kLine - 2, y + 1}) {
        if (claim({right - width, top, right, top + kLine})) return draw(right, top);
      }
    }
    draw(kRight - 4, y - kLine - 2);
  }

  // At the first stretch of the line that no other label has.
  void label_slope(const Roof& slope, const Box& ends, double angle) {
    const auto letter_at = [&](size_t place) {
      const double along = kLetter * static_cast<double>(place), half = 4;
      const double x = ends.left + along * std::cos(angle) + 9 * std::sin(angle);
      const double y = ends.top + along * std::sin(angle) - 9 * std::cos(angle);
      return Box{x - half, y - half, x + half, y + half};
    };
    size_t start = 3;
    for (size_t at = start; at < start + slope.label.size() && start < 60; ++at) {
      const Box letter = letter_at(at);
      if (std::ranges::any_of(taken_, [&](const Box& box) { return letter.meets(box); })) {
        start = at + 2;
      }
    }
    for (size_t at = 0; at < slope.label.size(); ++at) taken_.push_back(letter_at(start + at));
    text(kLetter * static_cast<double>(start), -5, slope.label,
         fmt::format(R"~(transform="translate({:.1f} {:.1f}) rotate({:.1f})")~", ends.left,
                     ends.top, angle * 180 / std::numbers::pi),
         slope.colour);
  }

  double radius_of(const Row& row) const {
    return 3.5 + 4.5 * std::sqrt(share_of(time_of(row), time_of(*rows_.front())).share());
  }

  // Without a source line, a loop's location is an address, which says less than its function.
  std::string whole_name_of(const Row& row) const {
    const bool by_line = table_.name == "loops" && !table_.at(row, "location").is_null() &&
                         table_.at(row, "location").text().find("+0x") == std::string::npos;
    return by_line ? cell_text(table_, row, "location") : table_.at(row, "name").text();
  }

  std::string name_of(const Row& row, size_t width) const {
    std::vector<std::string> names;
    names.reserve(rows_.size());
    for (const Row* each : rows_) names.push_back(whole_name_of(*each));
    std::string name =
        shortened_apart(names, width, true)[std::ranges::find(rows_, &row) - rows_.begin()];
    if (table_.columns.front().name == "rank" && !row.front().is_null()) {
      name += fmt::format(" [{}]", row.front().id());
    }
    return name;
  }

  void draw_point(const Row& row) {
    const double y = y_(table_.at(row, "gflops").share());
    const auto marks = marks_of(row);
    std::string facts = fmt::format("{}: {} in {}", name_of(row, 120),
                                    rate(table_.at(row, "gflops").share(), "FLOP/s"),
                                    cell_text(table_, row, "total_ns"));
    for (const auto& [level, intensity] : marks) {
      facts += fmt::format("; {} FLOP a byte at {}", number_text(intensity), level->label);
    }
    if (!table_.at(row, "roof").is_null()) {
      facts += fmt::format("; {} of the roof {}", cell_text(table_, row, "roof_share"),
                           cell_text(table_, row, "roof"));
    }
    if (!table_.at(row, "verdict").is_null()) facts += ". " + table_.at(row, "verdict").text();
    svg_ += fmt::format(R"(<g class="point" data-row="{}" tabindex="0"><title>{}</title>)",
                        &row - table_.rows.data(), xml_text(facts));
    const auto [least, most] =
        std::ranges::minmax(marks, {}, [](auto& mark) { return mark.second; });
    if (marks.size() > 1) line({x_(least.second), y, x_(most.second), y}, kRoof, 0.5);
    // A stream has one intensity at every level, so a mark that covers another is drawn smaller.
    double radius = 0, last_x = -kWidth;
    for (const auto& [level, intensity] : marks) {
      const double x = x_(intensity);
      radius = std::abs(x - std::exchange(last_x, x)) < radius / 2 ? 0.75 * radius : radius_of(row);
      marker(*level, x, y, radius);
      if (std::ranges::count(shown_, level) == 0) shown_.push_back(level);
    }
    svg_ += "</g>\n";
  }

  // Beside the point if there is room, or else a few lines off, with a leader.
  void label_point(const Row& row) {
    const std::string name = name_of(row, kLongestLabel);
    const double y = y_(table_.at(row, "gflops").share()), gap = radius_of(row) + 3;
    const double width = kLetter * static_cast<double>(name.size());
    double leftmost = kRight, rightmost = kLeft;
    for (const auto& mark : marks_of(row)) {
      leftmost = std::min(leftmost, x_(mark.second));
      rightmost = std::max(rightmost, x_(mark.second));
    }
    for (const double lines : {0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6}) {
      const double middle = y + lines * kLine, away = lines == 0 ? gap : gap + 14;
      for (const bool is_right : {true, false}) {
        const double x = is_right ? rightmost : leftmost;
        const double near = is_right ? x + away : x - away, left = is_right ? near : near - width;
        if (!claim({left, middle - kLine / 2, left + width, middle + kLine / 2})) continue;
        if (lines != 0) line({x, y, near, middle}, kRoof, 0.5);
        return text(near, middle + 4, name, is_right ? "" : R"(text-anchor="end")");
      }
    }
    label_over_mark(row, name);
  }

  // A point whose marks span the plot has room only above or below them.
  void label_over_mark(const Row& row, const std::string& name) {
    const double y = y_(table_.at(row, "gflops").share()), gap = radius_of(row) + 3;
    const double width = std::ceil(kLetter * static_cast<double>(name.size()));
    for (const double lines : {0, 1, 2}) {
      for (const double side : {-1, 1}) {
        const double edge = y + side * (gap + lines * kLine), top = side < 0 ? edge - kLine : edge;
        for (const auto& mark : marks_of(row)) {
          const double x = x_(mark.second), left = std::clamp(x - width / 2, kLeft, kRight - width);
          if (!claim({left, top, left + width, top + kLine})) continue;
          if (lines != 0) line({x, y, x, edge}, kRoof, 0.5);
          return text(left, top + kLine - 3, name);
        }
      }
    }
  }

  void draw_legend() {
    std::ranges::sort(shown_);
    double x = kRight - 60 * static_cast<double>(shown_.size());
    text(x - 2, 24, "Bytes at", R"(text-anchor="end")");
    for (const Level* level : shown_) {
      marker(*level, x + 12, 20, 5);
      text(x + 22, 24, level->label);
      x += 60;
    }
  }

  const Table& table_;
  std::vector<const Row*> rows_;  // The longest first.
  size_t too_short_ = 0, unplottable_ = 0;
  std::vector<Roof> slopes_, flats_;
  Axis x_{kLeft, kRight}, y_{kBottom, kTop};
  std::vector<Box> taken_;
  std::vector<const Level*> shown_;
  std::string svg_;
};

}  // namespace
}  // namespace plot

std::vector<std::string> roofline_plots(const Analysis& analysis) {
  static constexpr std::string_view kPlots[][3] = {
      {"roofline", "gpu", "GPU kernels"},
      {"roofline", "cpu", "CPU functions, for one busy thread"},
      {"loops", "cpu", "CPU loops, for one busy thread"}};
  std::vector<std::string> plots;
  for (const auto& kind : kPlots) {
    plots.push_back(
        plot::Plot(analysis.table(kind[0]), analysis.table("ceilings"), kind[1]).svg(kind[2]));
  }
  std::erase(plots, "");
  return plots;
}

void export_roofline(const ExportRequest& request) {
  FileOutput out(request.path);
  const TableKind* const kinds[] = {find_table_kind("roofline"), find_table_kind("ceilings"),
                                    find_table_kind("loops")};
  Analysis analysis = analyse(request.context, kinds, request.progress);
  std::erase_if(analysis.notices, [&](const std::string& notice) {
    return notice == analysis.table("loops").unavailable && !request.context.has_cpu_roofline();
  });
  std::string plots;
  double height = 0;
  for (const std::string& svg : roofline_plots(analysis)) {
    plots += fmt::format("<g transform=\"translate(0 {})\">\n{}</g>\n", height, svg);
    height += plot::kHeight;
  }
  request.print_notices(analysis.notices);
  if (plots.empty()) {
    throw Failure("no function or kernel has both FLOP and bytes to plot; record with --roofline");
  }
  out.write(fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}">)"
      "\n<rect width=\"{0}\" height=\"{1}\" fill=\"#fff\"/>\n{2}</svg>\n",
      plot::kWidth, height, plots));
  out.close();
}

}  // namespace hpcprof::report
