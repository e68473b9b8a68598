/* Tags a few batches of made-up words, and prints each as a line of JSON. */

#include "tagger.h"

void print(const char* text);
int stack_depth(void);

static void print_number(int number) {
  const char digit[] = {(char)('0' + number % 10), '\0'};
  if (number >= 10) print_number(number / 10);
  print(digit);
}

static void print_sequences(const int64_t* values, tagger_level level) {
  print("[");
  for (int s = 0; s < level.count; ++s) {
    print(s > 0 ? ", [" : "[");
    for (int64_t item = level.offsets[s]; item < level.offsets[s + 1]; ++item) {
      if (item > level.offsets[s]) print(", ");
      print_number((int)values[item]);
    }
    print("]");
  }
  print("]");
}

static void tag(const int64_t* offsets, int count) {
  static int64_t words[TAGGER_MAX_WORDS_ROWS + 1];
  static uint32_t random = 1;
  for (int k = 0; k < offsets[count]; ++k) words[k] = ((random = random * 1664525 + 1013904223) >> 16) % 200;

  const tagger_inputs in = {.words = {words, {offsets[count]}, {{offsets, count}}}};
  tagger_outputs out;
  if (tagger_run(&in, &out) != TAGGER_OK) {
    print("{\"error\": \"");
    print(tagger_error());
    print("\"}\n");
    return;
  }
  print("{\"words\": ");
  print_sequences(words, in.words.lod[0]);
  print(", \"tags\": ");
  print_sequences(out.tags.values, out.tags.lod[0]);
  print("}\n");
}

int main(void) {
  tag((const int64_t[]){0, 64}, 1);
  tag((const int64_t[]){0, 65}, 1);
  tag((const int64_t[]){0, 9, 9, 40, 41, 64}, 5);
  print("{\"stack\": ");
  print_number(stack_depth());
  print("}\n");
  return 0;
}
