// A greeting is "hello", the protocol's version, then the name and the value of each test flag, and of any token.
#include "greeting.h"

#include "test_flags.h"

namespace perftest {
namespace {

constexpr const char* kProtocolVersion = "1";
constexpr const char* kTokenName = "token";

TestSpec read_greeting(const Fields& frame, const std::string& token) {
  if (frame.size() < 2 || frame[0] != "hello") throw Failure("the first frame is no greeting");
  if (frame[1] != kProtocolVersion) {
    throw Failure(format("the client speaks version %s of weft_perftest's protocol, and the server version %s",
                         printable(frame[1]).c_str(), kProtocolVersion));
  }
  if (frame.size() % 2 != 0) throw Failure("the greeting has a flag with no value");
  std::vector<TypedFlag> flags;
  std::string shown;
  for (std::size_t index = 2; index < frame.size(); index += 2) {
    if (frame[index] == kTokenName) {
      shown = frame[index + 1];
    } else {
      flags.push_back({frame[index], frame[index + 1]});
    }
  }
  if (shown != token) throw Failure("the client and the server belong to different jobs");
  return make_test(flags);
}

}  // namespace

void greet_server(Control& control, std::span<const TypedFlag> test, const std::string& token, Duration patience) {
  Fields fields = {kProtocolVersion};
  for (const TypedFlag& flag : test) fields.insert(fields.end(), {flag.name, flag.value});
  if (!token.empty()) fields.insert(fields.end(), {kTokenName, token});
  control.send("hello", fields);
  control.receive("welcome", 0, patience);
}

TestSpec answer_greeting(Control& control, const Fields& frame, const std::string& token) {
  try {
    TestSpec spec = read_greeting(frame, token);
    control.send("welcome");
    return spec;
  } catch (const Failure& failure) {
    control.confess(failure.what());
    throw;
  }
}

}  // namespace perftest
