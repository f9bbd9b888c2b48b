#include "report/chart.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/html.h"

namespace hone {
namespace {

constexpr double kWidth = 360;
constexpr double kHeight = 290;
constexpr double kLeft = 48;
constexpr double kRight = 340;
constexpr double kTop = 32;
constexpr double kBottom = 248;
constexpr double kMarkWidth = 22;
constexpr double kMarkHeight = 15;

bool Shows(const Chart::Axis& axis, double value) {
  return std::abs(value) < 1e30 && (!axis.logarithmic || value > 1e-30);
}

// In pixels.
struct Spot {
  double x;
  double y;
};

// The nearest above or below at which a mark touches no other.
Spot FreeSpotNear(Spot wanted, const std::vector<Spot>& taken) {
  for (double distance = 0; distance < kBottom - kTop; distance += kMarkHeight / 3) {
    for (const double y : {wanted.y + distance, wanted.y - distance}) {
      const auto touches = [&](const Spot& other) {
        return std::abs(other.x - wanted.x) < kMarkWidth && std::abs(other.y - y) < kMarkHeight;
      };
      if (y >= kTop && y <= kBottom && std::ranges::none_of(taken, touches)) return {wanted.x, y};
    }
  }
  return wanted;
}

// Maps values to pixels.
class Scale {
 public:
  Scale(const Chart::Axis& axis, const std::vector<double>& values, double first, double last)
      : logarithmic_(axis.logarithmic), first_(first), last_(last) {
    const auto [least, most] = std::ranges::minmax(values);
    const double span = Warp(most) - Warp(least);
    const double margin = std::max(0.06 * span, 0.01 * (logarithmic_ ? 1 : std::abs(most) + 1e-9));
    low_ = Warp(least) - margin;
    high_ = Warp(most) + margin;
    if (!logarithmic_ && least >= 0) low_ = std::max(low_, 0.0);
  }

  double Pixel(double value) const {
    return std::lerp(first_, last_, (Warp(value) - low_) / (high_ - low_));
  }

  // A handful of round values.
  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    if (logarithmic_ && high_ - low_ > 0.8) {
      for (double power = std::floor(low_); power <= high_; ++power) {
        for (const double digit : {1, 2, 5}) {
          if (digit == 1 || high_ - low_ < 2.5) ticks.push_back(digit * std::pow(10, power));
        }
      }
    } else {
      const double low = logarithmic_ ? std::pow(10, low_) : low_;
      const double high = logarithmic_ ? std::pow(10, high_) : high_;
      double step = std::pow(10, std::floor(std::log10((high - low) / 6)));
      for (const double factor : {2.0, 2.5, 2.0}) step *= (high - low) / step > 6 ? factor : 1;
      for (double n = std::ceil(low / step); n * step <= high; ++n) ticks.push_back(n * step);
    }
    std::erase_if(ticks, [&](double tick) { return Warp(tick) < low_ || Warp(tick) > high_; });
    return ticks;
  }

 private:
  double Warp(double value) const { return logarithmic_ ? std::log10(value) : value; }

  bool logarithmic_;
  double first_;
  double last_;
  double low_ = 0;
  double high_ = 1;
};

}  // namespace

std::string Chart::Svg() const {
  const auto shown = [&](const Point& point) { return Shows(x, point.x) && Shows(y, point.y); };
  std::vector<double> xs;
  std::vector<double> ys;
  for (const std::vector<Point>* series : {&points, &line}) {
    for (const Point& point : *series) {
      if (!shown(point)) continue;
      xs.push_back(point.x);
      ys.push_back(point.y);
    }
  }
  if (xs.empty()) return "<p class=quiet>This run measured nothing for this chart.</p>";
  const Scale across(x, xs, kLeft, kRight);
  const Scale up(y, ys, kBottom, kTop);

  std::string svg =
      absl::StrCat("<svg viewBox='0 0 ", kWidth, " ", kHeight, "' role=img aria-label='",
                   EscapeHtml(y.title + " against " + x.title), "'>");
  for (const double tick : across.Ticks()) {
    absl::StrAppendFormat(&svg,
                          "<path class=grid d='M%1$.1f %2$gV%3$g'/>"
                          "<text x=%1$.1f y=%4$g text-anchor=middle>%5$g</text>",
                          across.Pixel(tick), kTop, kBottom, kBottom + 16, tick);
  }
  for (const double tick : up.Ticks()) {
    absl::StrAppendFormat(&svg,
                          "<path class=grid d='M%2$g %1$.1fH%3$g'/>"
                          "<text x=%4$g y=%1$.1f dy=4 text-anchor=end>%5$g</text>",
                          up.Pixel(tick), kLeft, kRight, kLeft - 6, tick);
  }
  absl::StrAppendFormat(&svg,
                        "<text x=%g y=%g text-anchor=middle>%s</text><text x=1 y=14>%s</text>"
                        "<polyline points='",
                        (kLeft + kRight) / 2, kHeight - 6, EscapeHtml(x.title),
                        EscapeHtml(y.title));
  for (const Point& point : line) {
    if (!shown(point)) continue;
    absl::StrAppendFormat(&svg, "%.1f,%.1f ", across.Pixel(point.x), up.Pixel(point.y));
  }
  svg += "'/>";
  for (const Point& point : points) {
    if (!shown(point)) continue;
    absl::StrAppendFormat(&svg, "<circle cx=%.1f cy=%.1f r=%.1f>%s</circle>", across.Pixel(point.x),
                          up.Pixel(point.y), point.radius,
                          point.tip.empty() ? "" : "<title>" + EscapeHtml(point.tip) + "</title>");
  }
  std::vector<Spot> taken;
  for (const Point& point : points) {
    if (!shown(point) || point.mark.empty()) continue;
    const Spot dot{across.Pixel(point.x), up.Pixel(point.y)};
    const Spot spot = taken.emplace_back(FreeSpotNear(dot, taken));
    // A mark that had to move has a line to its dot.
    const double end = spot.y + (spot.y > dot.y ? -kMarkHeight : kMarkHeight) / 2;
    if (spot.y != dot.y) {
      absl::StrAppendFormat(&svg, "<path class=leader d='M%.1f %.1fV%.1f'/>", dot.x, dot.y, end);
    }
    absl::StrAppendFormat(&svg,
                          "<text class=mark x=%.1f y=%.1f dy=4 text-anchor=middle "
                          "pointer-events=none>%s</text>",
                          spot.x, spot.y, EscapeHtml(point.mark));
  }
  return svg + "</svg>";
}

}  // namespace hone
