#include "corpus.h"

#include <lodc/formats/file.h>
#include <lodc/framework/base/error.h>

#include <algorithm>
#include <random>
#include <sstream>

namespace example {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<Sentence> read_conllu(const std::filesystem::path& path) {
  std::vector<Sentence> sentences;
  int document = -1;
  for (const std::string& line : split(lodc::read_file(path), '\n')) {
    const std::vector<std::string> cells = split(line, '\t');
    if (line.contains("# newdoc")) {
      ++document;
    } else if (const size_t id = line.find("# sent_id = "); id != std::string::npos) {
      sentences.push_back({{}, {}, split(line.substr(line.find("= ", id) + 2), '-').at(0), document});
    } else if (cells.size() > 3 && cells[0].find_first_not_of("0123456789") == std::string::npos) {
      lodc::require(!sentences.empty(), "{}: a word comes before the first sent_id", path.string());
      std::string& word = sentences.back().words.emplace_back(cells[1]);
      std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
      sentences.back().tags.push_back(cells[3]);
    }
  }
  lodc::require(!sentences.empty(), "{} has no sentences", path.string());
  return sentences;
}

std::vector<Sentence> made_up(int count, unsigned seed) {
  const std::vector<std::string> genres{"news", "recipes", "letters"};
  const std::vector<std::string> tags{"NOUN", "VERB", "ADJ", "DET"};
  std::mt19937 random(seed);
  std::vector<Sentence> sentences;
  for (int k = 0; k < count; ++k) {
    const int document = k / 4;
    Sentence& sentence = sentences.emplace_back(Sentence{{}, {}, genres[document % genres.size()], document});
    for (size_t length = 3 + random() % 20; length > 0; --length) {
      const size_t word = random() % 40;
      sentence.words.push_back(fmt::format("{}{}", random() % 3 == 0 ? sentence.genre : "common", word));
      sentence.tags.push_back(tags[word % tags.size()]);
    }
  }
  return sentences;
}

}  // namespace

Corpus load_corpus(const std::filesystem::path& folder) {
  if (folder.empty()) return {made_up(600, 1), made_up(200, 2)};
  return {read_conllu(folder / "en_ewt-ud-dev.conllu"), read_conllu(folder / "en_ewt-ud-test.conllu")};
}

Vocabulary::Vocabulary(const std::string& text) {
  for (const std::string& word : split(text, '\n')) add(word);
}

int64_t Vocabulary::add(const std::string& word) {
  const auto [entry, added] = ids_.emplace(word, size());
  if (added) words_.push_back(word);
  return entry->second;
}

int64_t Vocabulary::operator[](const std::string& word) const {
  const auto entry = ids_.find(word);
  return entry == ids_.end() ? 0 : entry->second;
}

std::vector<int64_t> Vocabulary::operator[](const std::vector<std::string>& words) const {
  std::vector<int64_t> ids(words.size());
  std::ranges::transform(words, ids.begin(), [&](const std::string& word) { return (*this)[word]; });
  return ids;
}

std::string Vocabulary::text() const { return fmt::format("{}\n", fmt::join(words_, "\n")); }

Vocabulary word_vocabulary(const std::vector<Sentence>& sentences, int least) {
  Vocabulary vocabulary;
  vocabulary.add("<unknown>");
  std::unordered_map<std::string, int> counts;
  for (const Sentence& sentence : sentences) {
    for (const std::string& word : sentence.words) {
      if (++counts[word] == least) vocabulary.add(word);
    }
  }
  return vocabulary;
}

Vocabulary tag_vocabulary(const std::vector<Sentence>& sentences) {
  Vocabulary vocabulary;
  for (const Sentence& sentence : sentences) {
    for (const std::string& tag : sentence.tags) vocabulary.add(tag);
  }
  return vocabulary;
}

}  // namespace example
