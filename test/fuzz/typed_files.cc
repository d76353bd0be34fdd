// Fuzzes the files that people type: settings, and weft_perftest's batches.
#include "fuzz.h"
#include "tools/perftest/batch.h"
#include "tools/perftest/errors.h"
#include "tools/perftest/test_flags.h"
#include "ucs/sys/text.h"
#include "uct/api/catalog.h"

namespace weft::fuzz {
namespace {

using text::TypedFile;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

bool is_utf16(std::string_view bytes) { return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"); }

// Also checks that the file means the same when an editor for Windows has saved it.
TypedFile parse(std::string_view bytes) {
  TypedFile file = TypedFile::parse("the.file", bytes);
  require(file.error.empty() || file.error.starts_with("the.file"), "an error names the file");
  if (is_utf16(bytes) || bytes.find('\r') != std::string_view::npos) return file;

  std::string saved(kByteOrderMark);
  for (const char c : bytes) saved += c == '\n' ? "\r\n" : std::string(1, c);
  const TypedFile twin = TypedFile::parse("the.file", saved);
  require(twin.error == file.error &&
              std::ranges::equal(twin.lines, file.lines, {}, &TypedFile::Line::words, &TypedFile::Line::words),
          "a byte-order mark and CRLF make no difference");
  return file;
}

// ---- Settings

const std::vector<const ucs::Setting*>& declared() {
  static const std::vector<const ucs::Setting*> all = uct::all_settings(uct::catalog());
  return all;
}

ucs::Result<ucs::Settings> read_settings(const ucs::Source& source) {
  ucs::Settings settings = WEFT_TRY(ucs::Settings::read(declared(), {&source, 1}));
  WEFT_TRY(uct::Selection::read(settings, uct::catalog()));
  return settings;
}

ucs::Result<ucs::Settings> read_settings(std::string_view bytes) {
  return read_settings(WEFT_TRY(ucs::Source::of_file(parse(bytes))));
}

void fuzz_settings(Bytes input) {
  const std::string variable(ucs::text_of(input));
  static_cast<void>(read_settings(ucs::Source::of_environment(std::array<const char*, 2>{variable.c_str()}.data())));

  ucs::Result<ucs::Settings> settings = read_settings(variable);
  if (!settings.ok()) return require(std::strstr(ucs::last_error(), "the.file") != nullptr, "an error names the file");
  std::string printed;
  for (const auto& entry : settings->entries())
    printed += entry.given.name + "=" + text::shell_word(entry.given.value) + "\n";
  ucs::Result<ucs::Settings> again = read_settings(printed);
  const auto value = [](const ucs::Settings::Entry& entry) { return entry.given.value; };
  require(again.ok() && std::ranges::equal(again->entries(), settings->entries(), {}, value, value),
          "settings read back as they are printed");
}

std::vector<Blob> settings_seeds() {
  std::vector<Blob> seeds{Blob::of("# a job\nexport UCX_TLS = \"rc_x,sm\"\n\nweft_net_devices='^mlx5_2:1'  # not it"),
                          Blob::of("\xff\xfe", u"WEFT_REPORT=yes\r\n")};
  for (const ucs::Setting* setting : declared()) seeds.push_back(Blob::of(setting->name, "=", setting->default_value));
  return seeds;
}

// ---- Batches. A form feed starts another file.

void fuzz_batch(Bytes input) {
  std::vector<TypedFile> files;
  for (const std::string_view bytes : ucs::split(ucs::text_of(input), '\f')) {
    if (files.size() == 2 || files.emplace_back(parse(bytes)).lines.empty()) return;
  }
  try {
    for (const perftest::Test& test : perftest::plan_tests({{"-t", "put_bw"}}, files))
      require(test.names.size() == files.size(), "a test has a name from each file");
  } catch (const perftest::UsageError& error) {
    require(std::strstr(error.what(), "the.file") != nullptr || std::strstr(error.what(), "batch files") != nullptr,
            error.what());
  }
}

std::vector<Blob> batch_seeds() {
  std::vector<Blob> seeds{
      Blob::of("put -t put_bw -s 1:1M -n 10\n'a get' -t get -D zcopy\fone -T 1\nmany -T 4 # cores")};
  for (const auto& flag : perftest::test_flags()) seeds.push_back(Blob::of("name ", flag.syntax.name, " 8"));
  return seeds;
}

}  // namespace

const Target kSettings{"settings", fuzz_settings, settings_seeds};
const Target kBatch{"batch", fuzz_batch, batch_seeds};

}  // namespace weft::fuzz
