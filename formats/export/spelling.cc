#include "lodc/formats/export/spelling.h"

#include "lodc/operators/exportable.h"

namespace lodc::aot {
namespace {

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Of C or C++, or a macro or a type that the header may meet.
bool is_reserved(const std::string& word) {
  constexpr std::string_view words =
      " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await co_return"
      " co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype default delete"
      " do double dynamic_cast else enum errno explicit export extern false float for friend goto i386 if imaginary"
      " inline int linux lodc long math_errhandling mips mutable namespace new noexcept noreturn not not_eq nullptr"
      " operator or or_eq private protected public register reinterpret_cast requires restrict return short signed"
      " sizeof sparc static static_assert static_cast stderr stdin stdout struct sun switch template this thread_local"
      " throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile"
      " while xor xor_eq ";
  const bool like_a_macro = word == "I" || (word.size() > 2 && std::ranges::none_of(word, is_lower));
  return like_a_macro || word.ends_with("_t") || words.find(' ' + word + ' ') != std::string_view::npos;
}

}  // namespace

std::string Identifiers::make(std::string_view prefix, std::string_view name) {
  constexpr size_t longest = 48;
  std::string stem(prefix);
  for (const char c : name.substr(0, longest)) {
    if (is_upper(c) || is_lower(c) || is_digit(c)) {
      stem += c;
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem == prefix) stem += 'v';
  if (stem.ends_with('_')) stem.pop_back();
  if (is_digit(stem.front())) stem.insert(0, "v");
  std::string word = prefix.empty() && is_reserved(stem) ? stem + "_" : stem;
  for (int number = 2; !taken_.insert(word).second; ++number) word = fmt::format("{}_{}", stem, number);
  return word;
}

std::string upper_case(std::string text) {
  for (char& c : text) c = is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

std::string comment(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const char before = safe.empty() ? ' ' : safe.back();
    if ((before == '*' && c == '/') || (before == '/' && c == '*') || (before == '?' && c == '?')) safe += ' ';
    const bool plain = c >= ' ' && c <= '~' && c != '\\';
    safe += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return safe;
}

std::string c_type(DType dtype) {
  if (is_float(dtype)) return dtype == f32 ? "float" : "double";
  return dtype == boolean ? "bool" : fmt::format("int{}_t", 8 * size_of(dtype));
}

std::string braced_elements(const LoDTensor& tensor) {
  // All zeros take no room in ROM, if they are written to.
  if (std::all_of(tensor.data(), tensor.data() + tensor.bytes(), [](std::byte b) { return b == std::byte{0}; }))
    return "{}";
  constexpr size_t line_length = 100;
  std::string text = "{";
  size_t line_start = 0;
  visit_dtype(tensor.dtype(), [&]<class T>(T) {
    for (const T value : tensor.values<T>()) {
      if (text.size() - line_start > line_length || text.size() == 1) {
        line_start = text.size();
        text += "\n ";
      }
      text += ' ';
      text += detail::literal_of(value);
      text += ',';
    }
  });
  return text + "\n}";
}

}  // namespace lodc::aot
