// Decodes a file, and cuts it into lines and words.
#include "text/typed_file.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

namespace weft::text {
namespace {

// The last two are a no-break space, as web pages have them, and a byte-order mark.
constexpr std::array<std::string_view, 4> kBlanks{" ", "\t", "\xc2\xa0", "\xef\xbb\xbf"};

std::optional<std::string> recode(std::string_view bytes, const char* from, const char* to) {
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string result(4 * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = result.data();
  size_t in_left = bytes.size();
  size_t out_left = result.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  result.resize(result.size() - out_left);
  return in_left == 0 ? std::optional(result) : std::nullopt;
}

// glibc has this conversion built in, and loads no module for it.
bool is_utf8(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; }) || recode(text, "UTF-8", "UCS-4");
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

size_t blank_at(std::string_view text) {
  const auto* blank = std::ranges::find_if(kBlanks, [&](std::string_view each) { return text.starts_with(each); });
  return blank == kBlanks.end() ? 0 : blank->size();
}

// Moves the first word of `line` into `word`. Gives what is wrong with it, or null.
const char* take_word(std::string_view& line, std::string& word) {
  char quote = 0;
  for (; !line.empty() && (quote != 0 || blank_at(line) == 0); line.remove_prefix(1)) {
    const char c = line.front();
    if (c == '\0') return "it has a zero byte: save the file as UTF-8";
    if (c != '\t' && (static_cast<unsigned char>(c) < ' ' || c == 0x7f)) return "it has a control character";
    if ((c == '$' || c == '`') && quote != '\'')
      return "nothing is expanded here: write the value out, or put it in single quotes";
    if ((c == ';' || c == '\\') && quote == 0) return "a ; or \\ must stand in quotes, and a comment starts with #";
    if (quote == 0 && (line.starts_with("\u201c") || line.starts_with("\u2018")))
      return "it has curly quotes: use \" or '";
    if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      word += c;
    }
  }
  if (quote != 0) return "a quote is not closed";
  return is_utf8(word) ? nullptr : "it is not UTF-8: save the file as that";
}

const char* split_words(std::string_view line, std::vector<std::string>& words) {
  while (!line.empty() && line.front() != '#') {
    if (const size_t blank = blank_at(line); blank != 0) {
      line.remove_prefix(blank);
    } else if (const char* fault = take_word(line, words.emplace_back())) {
      return fault;
    }
  }
  return nullptr;
}

TypedFile refusal(const std::string& place, const std::string& cause) { return {{}, place + ": " + cause}; }

}  // namespace

TypedFile TypedFile::parse(const std::string& path, std::string_view bytes) {
  if (bytes.size() > kMostBytes) return refusal(path, "it is longer than the limit of 1 MiB");
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::optional<std::string> decoded = is_utf16 ? recode(bytes, "UTF-16", "UTF-8") : std::string(bytes);
  if (!decoded) return refusal(path, "it starts as UTF-16, but cannot be read as that: save it as UTF-8");

  TypedFile file;
  std::string_view rest = *decoded;
  for (size_t number = 1; !rest.empty(); ++number) {
    std::vector<std::string> words;
    const char* fault = split_words(take_line(rest), words);
    if (fault == nullptr && words.empty()) continue;
    std::string place = path + ", line " + std::to_string(number);
    if (fault != nullptr) return refusal(place, fault);
    file.lines.push_back({std::move(place), std::move(words)});
  }
  return file;
}

TypedFile TypedFile::read(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  std::string bytes;
  std::array<char, 4096> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0 && bytes.size() <= kMostBytes) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) return refusal(path, std::generic_category().message(errno));
  return parse(path, bytes);
}

}  // namespace weft::text
