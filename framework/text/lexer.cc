#include "lodc/framework/text/lexer.h"

#include <charconv>

#include "lodc/framework/base/names.h"

namespace lodc {
namespace {

constexpr int deepest_nesting = 200;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

Lexer::Nested::Nested(Lexer& lexer) : lexer_(lexer) {
  if (lexer.depth_ == deepest_nesting) {
    fail("{}: nested deeper than the limit of {}", lexer.place(lexer.current_), deepest_nesting);
  }
  ++lexer.depth_;
}

Lexer::Lexer(std::string_view text, std::string source) : text_(text), source_(std::move(source)) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text_.starts_with(byte_order_mark)) text_.remove_prefix(byte_order_mark.size());
  current_ = scan();
  next_ = scan();
}

void Lexer::skip_layout() {
  bool in_comment = false;
  for (; position_ < text_.size(); ++position_) {
    const std::string_view rest = text_.substr(position_);
    if (rest.front() == '\n' || (rest.front() == '\r' && !rest.starts_with("\r\n"))) {
      in_comment = false;
      ++line_;
      line_start_ = position_ + 1;
    } else if (rest.starts_with("//")) {
      in_comment = true;
    } else if (!in_comment && std::string_view(" \t\r").find(rest.front()) == std::string_view::npos) {
      return;
    }
  }
}

std::string Lexer::scan_quoted(const Token& start) {
  std::string text;
  for (++position_; position_ < text_.size() && text_[position_] != '\n'; ++position_) {
    const std::string_view rest = text_.substr(position_);
    if (rest.front() == '"') {
      ++position_;
      return text;
    }
    if (rest.front() != '\\') {
      text += rest.front();
    } else if (rest.starts_with("\\\"") || rest.starts_with("\\\\")) {
      text += text_[++position_];
    } else {
      unsigned char code = 0;
      require(rest.starts_with("\\x") && rest.size() >= 4 &&
                  std::from_chars(&rest[2], rest.data() + 4, code, 16).ptr == rest.data() + 4,
              R"({}: the only escapes in a string are \", \\ and \xNN)", place(start));
      text += static_cast<char>(code);
      position_ += 3;
    }
  }
  fail("{}: this string has no closing quote", place(start));
}

Lexer::Token Lexer::scan() {
  skip_layout();
  Token token{Kind::end, "", line_, static_cast<int>(position_ - line_start_) + 1};
  if (position_ == text_.size()) return token;
  const size_t begin = position_;
  const char first = text_[begin];
  if (first == '"') {
    token.kind = Kind::quoted;
    token.text = scan_quoted(token);
    return token;
  }
  if (starts_name(first) || is_digit(first) || first == '.') {
    token.kind = starts_name(first) ? Kind::word : Kind::number;
    const auto in_exponent = [&] {
      return token.kind == Kind::number && (text_[position_] == '-' || text_[position_] == '+') &&
             (text_[position_ - 1] == 'e' || text_[position_ - 1] == 'E');
    };
    while (position_ < text_.size() && (continues_name(text_[position_]) || in_exponent())) ++position_;
  } else if (std::string_view("()[]{},:=#+-*/").find(first) != std::string_view::npos) {
    token.kind = Kind::mark;
    ++position_;
  } else if (first > ' ' && first <= '~') {
    fail("{}: unexpected character '{}'", place(token), first);
  } else {
    fail("{}: unexpected byte 0x{:02x}; the text must be UTF-8, and ASCII outside quotes and comments", place(token),
         static_cast<unsigned char>(first));
  }
  token.text = text_.substr(begin, position_ - begin);
  return token;
}

Lexer::Token Lexer::take() { return std::exchange(current_, std::exchange(next_, scan())); }

bool Lexer::accept(char mark) {
  if (!current_.is(mark)) return false;
  take();
  return true;
}

void Lexer::expect(char mark) {
  if (!accept(mark)) unexpected(fmt::format("'{}'", mark));
}

bool Lexer::accept_keyword(std::string_view word) {
  if (current_.kind != Kind::word || current_.text != word) return false;
  if (next_.is('=') || next_.is(':') || next_.is(',') || next_.is('#')) return false;
  take();
  return true;
}

std::string Lexer::name(std::string_view wanted) {
  if (current_.kind != Kind::word && current_.kind != Kind::quoted) unexpected(wanted);
  return take().text;
}

template <class Number>
Number Lexer::number(std::string_view wanted) {
  const std::string text = (accept('-') ? "-" : "") + current_.text;
  Number value{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (current_.kind == Kind::quoted || status != std::errc() || end != text.data() + text.size()) unexpected(wanted);
  take();
  return value;
}

int64_t Lexer::integer() { return number<int64_t>("a 64-bit integer"); }

uint64_t Lexer::unsigned_integer() { return number<uint64_t>("an unsigned 64-bit integer"); }

double Lexer::real() { return number<double>("a number"); }

void Lexer::unexpected(std::string_view wanted) const {
  constexpr size_t longest_shown = 60;
  fail("{}: expected {}, not {}", place(current_), wanted,
       at_end() ? "the end of the text" : quote(current_.text.substr(0, longest_shown)));
}

}  // namespace lodc
