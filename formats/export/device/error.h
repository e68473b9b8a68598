#pragma once

// How an exported model fails. It stands in for framework/base/error.h: where the library throws, this jumps back to
// the entry point. No frame on the way owns anything, so none has to be unwound.

#include <cmath>
#include <csetjmp>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>

namespace lodc {

/// In the order of the status codes of the C header.
enum class Status : uint8_t { ok, bad_argument, too_large, bad_offsets, bad_shape, bad_value, not_finite };

/// Why the last run failed. What does not fit is cut off.
class Message {
 public:
  /// A value for one `{}` of a pattern. Only the kinds of value that a model has get their code linked.
  struct Word {
    template <class T>
    Word(const T& given)
        : value(&given), write([](Message& to, const void* at) { to.add(*static_cast<const T*>(at)); }) {}

    const void* value;
    void (*write)(Message&, const void*);
  };

  const char* text() const { return text_; }
  void clear() { text_[size_ = 0] = '\0'; }

  void format(const char* pattern, std::initializer_list<Word> words) {
    for (const Word* word = words.begin(); *pattern != '\0'; ++pattern) {
      if (*pattern != '{' || word == words.end()) {
        put(*pattern);
        continue;
      }
      while (*pattern != '}' && pattern[1] != '\0') ++pattern;
      word->write(*this, word->value);
      ++word;
    }
  }

  template <class T>
  void add(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      add_real(value);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      add_integer(static_cast<int64_t>(value));
    } else {
      for (const char c : std::string_view(value)) put(c);
    }
  }

 private:
  [[gnu::noinline]] void put(char c) {
    if (size_ + 1 == sizeof(text_)) return;
    text_[size_++] = c;
    text_[size_] = '\0';
  }

  void add_digits(uint64_t value, int fewest) {
    char digits[20];
    int count = 0;
    for (; value > 0 || count < fewest; value /= 10) digits[count++] = static_cast<char>('0' + value % 10);
    while (count > 0) put(digits[--count]);
  }

  void add_integer(int64_t value) {
    if (value < 0) put('-');
    add_digits(value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value), 1);
  }

  void add_real(double value) {
    if (std::isnan(value)) return add("NaN");
    if (value < 0) put('-');
    if (std::isinf(value)) return add("inf");
    int exponent = 0;
    for (value = std::abs(value); value >= 1e12; value /= 10) ++exponent;
    const auto millionths = static_cast<uint64_t>(value * 1e6 + 0.5);
    add_digits(millionths / 1'000'000, 1);
    if (millionths % 1'000'000 != 0) {
      put('.');
      add_digits(millionths % 1'000'000, 6);
    }
    if (exponent > 0) {
      put('e');
      add_digits(exponent, 1);
    }
  }

  char text_[160] = {};
  unsigned size_ = 0;
};

struct Failure {
  static inline std::jmp_buf entry;
  static inline Message message;
  static inline Status status;
  /// The op or the input at work, and the status of a failure in it.
  static inline const char* place;
  static inline Status blame;
};

[[noreturn]] inline void stop(Status status, const char* place, const char* pattern,
                              std::initializer_list<Message::Word> words) {
  if (place != nullptr) Failure::message.format("{}: ", {place});
  Failure::message.format(pattern, words);
  Failure::status = status;
  std::longjmp(Failure::entry, 1);
}

template <class... Args>
[[noreturn]] void refuse(Status status, const char* pattern, const Args&... args) {
  stop(status, nullptr, pattern, {args...});
}

template <class... Args>
[[noreturn]] void fail(const char* pattern, const Args&... args) {
  stop(Failure::blame, Failure::place, pattern, {args...});
}

template <class... Args>
void require(bool condition, const char* pattern, const Args&... args) {
  if (!condition) [[unlikely]]
    fail(pattern, args...);
}

/// Runs an entry point, to which any failure comes back.
[[gnu::noinline]] inline Status guarded(void (*entry)(const void*, void*), const void* inputs, void* outputs) {
  Failure::message.clear();
  Failure::place = nullptr;
  Failure::blame = Status::bad_shape;
  if (setjmp(Failure::entry) != 0) return Failure::status;
  if (inputs == nullptr || outputs == nullptr) refuse(Status::bad_argument, "the inputs or the outputs are null");
  entry(inputs, outputs);
  return Status::ok;
}

}  // namespace lodc
