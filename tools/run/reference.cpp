#include "tools/run/reference.h"

#include "base/options.h"
#include "base/text.h"

namespace hpcprof::run {
namespace {

std::string synopsis(const OptionSpec& option) {
  std::string text = option.letter != 0 ? std::string{'-', option.letter, ',', ' '} : "";
  text.append("--") += option.name;
  if (!option.value_name.empty()) text.append(" ") += option.value_name;
  return text;
}

// Adds `text` to the last line of `out`, and wraps it to further lines at `indent`.
void wrap(std::string& out, const std::string& text, size_t indent) {
  constexpr size_t kWidth = 90;
  size_t column = indent;
  for (const std::string_view word : split(text, ' ')) {
    if (column + 1 + word.size() > kWidth) {
      out.append("\n").append(indent, ' ');
      column = indent;
    }
    out.append(" ") += word;
    column += 1 + word.size();
  }
  out += '\n';
}

}  // namespace

std::string help_text() {
  constexpr size_t kIndent = 24;
  std::string out =
      "Profiles a program as it is. Read the result with hpcprof-report.\n\n"
      "  hpcprof-run [options] mpirun -n 4 ./app     outside the launcher\n"
      "  srun hpcprof-run [options] ./app            inside it\n\n"
      "Options end at the first other word, or at --. Each is also a variable: --max-size is\n"
      "HPCPROF_MAX_SIZE. The flag wins.\n\n";
  const auto add = [&out](std::string flags, const std::string& help) {
    flags.resize(std::max(flags.size(), kIndent - 2), ' ');
    out.append("  ") += flags;
    wrap(out, help, kIndent);
  };
  for (const OptionSpec& option : option_table()) {
    const std::string standard = " [" + std::string(option.default_value) + "]";
    add(synopsis(option), std::string(option.help) + (option.value_name.empty() ? "" : standard));
  }
  add("-h, --help", "Print this text.");
  add("--reference", "Print the options as a Markdown page.");
  add("--version", "Print the version.");
  return out;
}

std::string reference_page() {
  std::string out =
      "# Recording options\n\n"
      "<!-- Made by `hpcprof-run --reference` from the table in base/options.cpp. -->\n\n"
      "Each option is a flag of `hpcprof-run` and a variable, which also works under a bare "
      "`LD_PRELOAD`.\nThe flag wins. A bad value makes `hpcprof-run` exit with status 2; under "
      "`LD_PRELOAD` it gives one\nwarning and the default.\n\n"
      "| Flag | Variable | Default | Meaning |\n|---|---|---|---|\n";
  for (const OptionSpec& option : option_table()) {
    out.append("| `").append(synopsis(option)).append("` | `").append(option.variable());
    out.append("` | `").append(option.default_value).append("` | ").append(option.help) += " |\n";
  }
  return out +
         "\nTimes take `ns`, `us`, `ms`, `s`, `min` or `h`. Sizes take `K`, `M`, `G` or `T`, in "
         "powers of 1024.\nA switch's variable takes `1` or `0`, `true` or `false`. Letter case "
         "and "
         "spaces in values do not matter.\n";
}

}  // namespace hpcprof::run
