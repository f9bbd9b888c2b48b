#pragma once

#include <string>
#include <vector>

namespace hone {

// A scatter or line chart, drawn as SVG in the colours of HtmlPage.
struct Chart {
  struct Point {
    double x;
    double y;
    double radius = 2.5;
    std::string tip;   // plain text
    std::string mark;  // a few characters to show on it
  };
  struct Axis {
    std::string title;
    bool logarithmic = false;
  };

  // The axes fit the points and the line. Points that an axis cannot show are left out.
  std::string Svg() const;

  Axis x;
  Axis y;
  std::vector<Point> points;
  std::vector<Point> line;
};

}  // namespace hone
