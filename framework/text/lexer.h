#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lodc/framework/base/error.h"

namespace lodc {

/// Splits the text form into tokens, and lets a parser take them one at a time. Layout and `//` comments are ignored.
class Lexer {
 public:
  enum class Kind : uint8_t { word, quoted, number, mark, end };
  struct Token {
    Kind kind = Kind::end;
    std::string text;
    int line = 1;
    int column = 1;
    bool is(char mark) const { return kind == Kind::mark && text.front() == mark; }
  };

  /// Refuses nesting that would overflow the stack.
  class Nested {
   public:
    explicit Nested(Lexer& lexer);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --lexer_.depth_; }

   private:
    Lexer& lexer_;
  };

  /// `source` names the text in errors.
  Lexer(std::string_view text, std::string source);

  const Token& current() const { return current_; }
  const Token& next() const { return next_; }
  bool at_end() const { return current_.kind == Kind::end; }

  bool accept(char mark);
  void expect(char mark);
  /// Takes `word` unless it begins an assignment, so that no word is reserved.
  bool accept_keyword(std::string_view word);
  /// A word or a quoted string.
  std::string name(std::string_view wanted = "a name");
  int64_t integer();
  uint64_t unsigned_integer();
  double real();

  /// Calls `item` for each of the comma-separated items before `close`, and takes `close`.
  template <class Item>
  void items_until(char close, const Item& item) {
    const Nested nested(*this);
    while (!accept(close)) {
      item();
      if (!current_.is(close) && !accept(',')) unexpected(fmt::format("',' or '{}'", close));
    }
  }

  /// `source:line:column` of a token.
  std::string place(const Token& token) const { return fmt::format("{}:{}:{}", source_, token.line, token.column); }
  const std::string& source() const { return source_; }
  [[noreturn]] void unexpected(std::string_view wanted) const;

 private:
  Token take();
  Token scan();
  void skip_layout();
  std::string scan_quoted(const Token& start);
  template <class Number>
  Number number(std::string_view wanted);

  std::string_view text_;
  std::string source_;
  size_t position_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
  int depth_ = 0;
  Token current_;
  Token next_;
};

}  // namespace lodc
