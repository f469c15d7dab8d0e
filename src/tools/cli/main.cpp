// The command line of the `tensorops` program.
#include <tensorops/tensorops.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>
#include <stdexcept>

#include "tools/cli/commands.h"
#include "tools/cli/mixes.h"

namespace tops::tools {
namespace {

constexpr int kUsageStatus = 2;

// Printed after CLI11's help. As a footer, newer versions of CLI11 would reflow its columns.
constexpr const char* kEnvironmentHelp = R"(
Environment:
  TENSOROPS_CPU          The CPU tier to use: sse2, avx2, avx512 or neon.
  TENSOROPS_PLUGIN_PATH  More folders to search for plugins, separated by colons.
  OMP_NUM_THREADS        The default number of threads.

The exit status is 0 on success, 1 on a failure and 2 for a mistake in the command line.
)";

// Decimal only: CLI11's own conversion would read 010 as octal.
uint64_t parse_seed(const std::string& text) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || *end != '\0')
    throw CLI::ValidationError("--seed takes a whole number from 0 to 2^64 - 1, not '" + text + "'");
  return seed;
}

void add_op_names(CLI::App& command, Strings& names) {
  // CLI11 takes a word such as -1 for a value, though it can only be a mistaken option.
  command.add_option("NAME", names, "An op.")->type_name("")->each([](const std::string& word) {
    if (word.starts_with('-')) throw CLI::ValidationError("'" + word + "' is neither an option nor an op");
  });
}

CLI::App* add_info(CLI::App& app, InfoOptions& options) {
  CLI::App* info =
      app.add_subcommand("info", "Shows the backends, devices, types, plugins and libraries in use.");
  info->add_flag(
          "--libraries", options.libraries_only,
          "Only the vendor libraries, a line each, with tabs between the name, \"loaded\" or \"missing\", "
          "the version, and the file or the reason.")
      ->disable_flag_override();
  return info;
}

CLI::App* add_ops(CLI::App& app, OpsOptions& options) {
  CLI::App* ops =
      app.add_subcommand("ops", "Lists every op's signature, or describes the named ops in full.");
  add_op_names(*ops, options.names);
  return ops;
}

CLI::App* add_check(CLI::App& app, conformance::Options& options) {
  CLI::App* check = app.add_subcommand(
      "check", "Tests every op, or the named ones, on every backend against independent references.");
  add_op_names(*check, options.ops);
  check
      ->add_flag_callback(
          "--full", [&options] { options.depth = conformance::Depth::Full; },
          "Every type, layout and size, not a sample.")
      ->disable_flag_override();
  check->add_option("--backend", options.backends, "Only this backend. May be repeated.")
      ->type_name("NAME")
      ->allow_extra_args(false);  // the words after the name are ops
  check
      ->add_option_function<std::string>(
          "--seed", [&options](const std::string& text) { options.seed = parse_seed(text); },
          "Other random inputs. The default is 1.")
      ->type_name("N")
      ->take_last();
  return check;
}

CLI::App* add_inspect(CLI::App& app, std::string& path) {
  CLI::App* inspect = app.add_subcommand("inspect", "Describes a file's metadata and tensors.");
  inspect->add_option("FILE", path, "A .gguf, .safetensors, .npz or .npy file, or a .safetensors index.")
      ->type_name("")
      ->required();
  return inspect;
}

CLI::App* add_quantize(CLI::App& app, QuantizeOptions& options) {
  CLI::App* quantize = app.add_subcommand("quantize", "Writes a GGUF model with its weights in fewer bits.");
  quantize->add_option("IN", options.input, "The model, or its first part.")->type_name("")->required();
  quantize
      ->add_option("OUT", options.output,
                   "The result, which may be IN. A name that ends as in -00001-of-00003.gguf splits it.")
      ->type_name("")
      ->required();
  const std::string formats = join(mix_names(), ", ");
  quantize->add_option("FORMAT", options.format, "One of " + formats + ".")
      ->type_name("")
      ->required()
      ->each([formats](const std::string& word) {
        if (find_mix(word) == nullptr) throw CLI::ValidationError("'" + word + "' is not one of " + formats);
      });
  quantize->add_flag("--pure", options.pure, "Gives no matrix more bits than the others.")
      ->disable_flag_override();
  return quantize;
}

// A message may quote a file's name or content.
void print_error(const std::exception& error) {
  std::cerr << "tensorops: " << printable(error.what()) << '\n';
}

// Returns the exit status. Throws CLI::ParseError for a mistake in the command line.
int run(int argc, char** argv) {
  CLI::App app("", "tensorops");
  app.set_help_flag("-h,--help", "Prints this text.");
  app.set_version_flag("--version", std::string("tensorops ") + tops_version(),
                       "Prints the library's version.");
  app.require_subcommand(0, 1);
  app.group("Commands");

  InfoOptions info_options;
  OpsOptions ops_options;
  conformance::Options check_options;
  std::string inspected;
  QuantizeOptions quantize_options;
  const CLI::App* info = add_info(app, info_options);
  const CLI::App* ops = add_ops(app, ops_options);
  const CLI::App* check = add_check(app, check_options);
  const CLI::App* inspect = add_inspect(app, inspected);
  const CLI::App* quantize = add_quantize(app, quantize_options);
  CLI::App* help = app.add_subcommand("help")->group("")->allow_extras();  // an unlisted form of --help

  // These come after the subcommands, which would inherit them.
  app.usage("Usage: tensorops COMMAND [ARGUMENT...]\n'tensorops COMMAND --help' lists a command's options.");
  app.allow_extras();  // so that an unknown command gets the message below

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help() << kEnvironmentHelp;
    return 0;
  } catch (const CLI::CallForVersion&) {
    std::cout << app.version() << '\n';
    return 0;
  }
  if (const Strings unknown = app.remaining(); !unknown.empty())
    throw CLI::ValidationError("'" + unknown[0] +
                               "' is not a command; the commands are info, ops, check, inspect and quantize");

  if (info->parsed()) return run_info(info_options);
  if (ops->parsed()) return run_ops(ops_options);
  if (check->parsed()) return run_check(check_options);
  if (inspect->parsed()) return run_inspect(inspected);
  if (quantize->parsed()) return run_quantize(quantize_options);

  const bool wants_help = help->parsed();
  app.clear();  // or the text would be that of the subcommand `help`
  (wants_help ? std::cout : std::cerr) << app.help() << kEnvironmentHelp;
  return wants_help ? 0 : kUsageStatus;
}

}  // namespace
}  // namespace tops::tools

int main(int argc, char** argv) {
  try {
    const int status = tops::tools::run(argc, argv);
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const CLI::ParseError& error) {
    tops::tools::print_error(error);
    std::cerr << "Try 'tensorops --help'.\n";
    return tops::tools::kUsageStatus;
  } catch (const std::exception& error) {
    tops::tools::print_error(error);
    return 1;
  }
}
