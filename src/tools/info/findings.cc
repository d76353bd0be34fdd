// Keeps and prints what weft_info --check finds.
#include <algorithm>
#include <array>
#include <cstdio>

#include "info.h"

namespace weft::info {

void Findings::begin_section(std::string_view name) {
  const char* gap = section_.empty() ? "" : "\n";
  section_ = name;
  if (prints_) std::printf("%s%s\n", gap, section_.c_str());
}

void Findings::add(Verdict verdict, std::string_view subject, std::string_view text, std::string_view mend) {
  const Finding& finding =
      all_.emplace_back(Finding{verdict, section_, std::string(subject), std::string(text), std::string(mend)});
  if (!prints_) return;
  constexpr std::array kLabels = {"  ok       ", "  note     ", "  warning  ", "  FAILED   "};
  constexpr std::string_view kIndent = "           ";
  print_wrapped(kLabels.at(static_cast<std::size_t>(verdict)), kIndent, finding.subject + ": " + finding.text);
  if (!mend.empty()) print_wrapped(kIndent, kIndent, "To mend: " + finding.mend + ".");
  std::fflush(stdout);
}

void Findings::finish() const {
  const long warnings = count(Verdict::kWarning);
  if (prints_)
    std::printf("\n%ld failed, %ld warning%s\n", count(Verdict::kFailure), warnings, warnings == 1 ? "" : "s");
}

long Findings::count(Verdict verdict) const { return std::ranges::count(all_, verdict, &Finding::verdict); }

}  // namespace weft::info
