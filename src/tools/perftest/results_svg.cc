// The file of --plot: two panels with logarithmic axes, and a legend below them.
#include <algorithm>
#include <array>
#include <cmath>

#include "results.h"
#include "tcp.h"

namespace perftest {
namespace {

constexpr double kPanelWidth = 480;
constexpr double kLeft = 75;
constexpr double kRight = kPanelWidth - 25;
constexpr double kTop = 60;
constexpr double kBottom = 340;
constexpr double kLegendTop = 405;
constexpr double kLineHeight = 18;

// They stay apart for colour-blind readers too.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};
constexpr std::array kDashes{"none", "6 3", "2 3"};

struct Curve {
  std::string label;
  std::vector<const Point*> points;
};

std::string escaped(std::string_view words) {
  std::string safe;
  for (; !words.empty(); words.remove_prefix(1)) {
    const char letter = words.front();
    if (words.starts_with("\xef\xbf\xbe") || words.starts_with("\xef\xbf\xbf")) {  // XML has no form for these two
      words.remove_prefix(2);
      safe += '?';
    } else {
      safe += letter == '<' || letter == '>' || letter == '&' ? format("&#%d;", letter) : std::string(1, letter);
    }
  }
  return safe;
}

std::string label_at(double x, double y, const char* anchor, std::string_view words) {
  return format(R"(<text x="%.1f" y="%.1f" text-anchor="%s">)", x, y, anchor) + escaped(words) + "</text>\n";
}

std::string line_between(double x1, double y1, double x2, double y2, const std::string& pen) {
  return format(R"(<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" %s/>)", x1, y1, x2, y2, pen.c_str()) + "\n";
}

std::string pen_of(std::size_t curve) {
  return format(R"(stroke="%s" stroke-width="1.5" stroke-dasharray="%s")", kColours.at(curve % kColours.size()),
                kDashes.at(curve / kColours.size() % kDashes.size()));
}

// Tests of one size each make one curve, if nothing else that matters differs.
std::string label_of(const TestResult& result) {
  const Test& test = *result.test;
  std::string label = test.spec.sweep && !test.names.empty() ? test.name() + ": " : "";
  label += format("%s over %s on %s", test.spec.kind.name, printable(result.setup.path.transport).c_str(),
                  printable(result.setup.path.device).c_str());
  constexpr std::array<std::string_view, 6> kUnnamed{"-t", "-d", "-s", "-n", "-w", "--duration"};
  for (const TypedFlag& flag : test.flags) {
    if (std::ranges::find(kUnnamed, flag.name) == kUnnamed.end())
      label += " " + flag.name + (flag.value.empty() ? "" : " " + printable(flag.value));
  }
  return label;
}

std::vector<Curve> curves_of(std::span<const TestResult> results) {
  std::vector<Curve> curves;
  for (const TestResult& result : results) {
    const std::string label = label_of(result);
    auto curve = std::ranges::find(curves, label, &Curve::label);
    if (curve == curves.end()) curve = curves.insert(curve, {label, {}});
    for (const Point& point : result.points) {
      // A logarithmic axis has no zero.
      if (point.speed.bandwidth > 0 && point.speed.latency > 0) curve->points.push_back(&point);
    }
  }
  for (Curve& curve : curves)
    std::ranges::stable_sort(curve.points, {}, [](const Point* point) { return point->round.slots.size(); });
  return curves;
}

// From one whole power of its base to another, between two coordinates.
class Axis {
 public:
  Axis(double base, double from, double to) : base_(base), from_(from), to_(to) {}

  void include(double value) {
    first_ = std::min(first_, static_cast<int>(std::floor(power_of(value) + kSlack)));
    last_ = std::max({last_, static_cast<int>(std::ceil(power_of(value) - kSlack)), first_ + 1});
  }
  [[nodiscard]] double place(double value) const {
    return from_ + (to_ - from_) * (power_of(value) - first_) / (last_ - first_);
  }
  [[nodiscard]] std::vector<double> ticks() const {
    std::vector<double> values;
    for (int power = first_; power <= last_; power += (last_ - first_) / 10 + 1)
      values.push_back(std::pow(base_, power));
    return values;
  }

 private:
  static constexpr double kSlack = 1e-9;

  [[nodiscard]] double power_of(double value) const { return std::log(value) / std::log(base_); }

  double base_;
  double from_;
  double to_;
  int first_ = 1000;
  int last_ = -1000;
};

std::string size_label(double bytes) {
  const char* unit = "";
  for (const char* larger : {"k", "M", "G"}) {
    if (bytes < 1024) break;
    bytes /= 1024;
    unit = larger;
  }
  return format("%g%s", bytes, unit);
}

double size_of(const Point& point) { return static_cast<double>(point.round.slots.size()); }

std::string draw_panel(int index, const char* title, const std::vector<Curve>& curves, double Speed::*figure) {
  Axis across(2, kLeft, kRight);
  Axis up(10, kBottom, kTop);
  for (const Curve& curve : curves) {
    for (const Point* point : curve.points) {
      across.include(size_of(*point));
      up.include(point->speed.*figure);
    }
  }

  const std::string grid = R"(stroke="#dddddd")";
  std::string svg = format(R"svg(<g transform="translate(%g 0)">)svg", index * kPanelWidth) + "\n";
  svg += label_at((kLeft + kRight) / 2, kTop - 12, "middle", title);
  svg += label_at((kLeft + kRight) / 2, kBottom + 38, "middle", "bytes");
  for (const double size : across.ticks()) {
    const double x = across.place(size);
    svg += line_between(x, kTop, x, kBottom, grid) + label_at(x, kBottom + 18, "middle", size_label(size));
  }
  for (const double value : up.ticks()) {
    const double y = up.place(value);
    svg += line_between(kLeft, y, kRight, y, grid) + label_at(kLeft - 8, y + 4, "end", format("%.10g", value));
  }
  for (std::size_t number = 0; number < curves.size(); ++number) {
    std::string corners;
    for (const Point* point : curves[number].points) {
      const double x = across.place(size_of(*point));
      const double y = up.place(point->speed.*figure);
      corners += format("%.1f,%.1f ", x, y);
      svg += format(R"(<circle cx="%.1f" cy="%.1f" r="2.5" fill="%s"><title>%zu bytes: %.6g</title></circle>)", x, y,
                    kColours.at(number % kColours.size()), point->round.slots.size(), point->speed.*figure) +
             "\n";
    }
    svg += R"(<polyline fill="none" points=")" + corners + "\" " + pen_of(number) + "/>\n";
  }
  return svg + "</g>\n";
}

}  // namespace

std::string results_as_svg(std::span<const TestResult> results) {
  const std::vector<Curve> curves = curves_of(results);
  const double width = 2 * kPanelWidth;
  const double height = kLegendTop + kLineHeight * static_cast<double>(curves.size());
  std::string svg = format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %g %g" )",
                           width, height, width, height);
  svg += "font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n";
  svg += label_at(width / 2, 22, "middle", format("Weft %s on %s", weft_version(), printable(host_name()).c_str()));
  svg += draw_panel(0, "mean latency, µs", curves, &Speed::latency);
  svg += draw_panel(1, "bandwidth, MB/s", curves, &Speed::bandwidth);
  for (std::size_t number = 0; number < curves.size(); ++number) {
    const double y = kLegendTop + kLineHeight * static_cast<double>(number);
    svg += line_between(kLeft, y - 4, kLeft + 30, y - 4, pen_of(number));
    svg += label_at(kLeft + 38, y, "start", curves[number].label);
  }
  return svg + "</svg>\n";
}

}  // namespace perftest
