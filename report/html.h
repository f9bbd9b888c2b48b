#pragma once

#include <string>

namespace hone {

// Text from a model or a user, made safe anywhere in a page.
std::string EscapeHtml(const std::string& text);

// A page that needs no script and no other file, around a body that is HTML already.
std::string HtmlPage(const std::string& title, const std::string& body);

}  // namespace hone
