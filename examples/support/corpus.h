#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <unordered_map>
#include <vector>

namespace example {

struct Sentence {
  std::vector<std::string> words;
  std::vector<std::string> tags;
  std::string genre;
  /// Sentences of one document have the same number.
  int document = 0;
};

struct Corpus {
  std::vector<Sentence> train;
  std::vector<Sentence> test;
};

/// The dev and test files of the English Web Treebank in `folder`, as train and test. With no folder, a small corpus
/// made up on the spot, in which each genre favours some words and each word has one tag.
Corpus load_corpus(const std::filesystem::path& folder);

/// Numbers strings in order of first appearance.
class Vocabulary {
 public:
  Vocabulary() = default;
  /// From what `text` gave.
  explicit Vocabulary(const std::string& text);

  int64_t add(const std::string& word);
  /// 0 for a word that was never added, so keep the first entry for that.
  int64_t operator[](const std::string& word) const;
  std::vector<int64_t> operator[](const std::vector<std::string>& words) const;
  const std::string& word(int64_t id) const { return words_.at(id); }
  int64_t size() const { return static_cast<int64_t>(words_.size()); }
  /// One word to a line.
  std::string text() const;

 private:
  std::vector<std::string> words_;
  std::unordered_map<std::string, int64_t> ids_;
};

/// `<unknown>`, then each word that occurs at least `least` times.
Vocabulary word_vocabulary(const std::vector<Sentence>& sentences, int least = 1);
Vocabulary tag_vocabulary(const std::vector<Sentence>& sentences);

}  // namespace example
