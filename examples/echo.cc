// Messages and replies in C++: one worker answers another's words in capitals.
// Build with: c++ -std=c++17 echo.cc $(pkg-config --cflags --libs weft)
#include <cctype>
#include <cstdio>
#include <weft/weft.hpp>

namespace {

enum MessageId : unsigned { kRequest, kReply };

std::string text_of(const weft_message_t& message) { return {static_cast<const char*>(message.data), message.length}; }

// A handler cannot wait for room, so each reply is a pending request: Weft calls it when there is some.
struct Reply : weft_pending_t {
  explicit Reply(const weft_message_t& request) : weft_pending_t{send, {}}, to(request.reply), text(text_of(request)) {
    for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  }

  static weft_status_t send(weft_pending_t* pending, weft_status_t status) {
    auto* self = static_cast<Reply*>(pending);
    if (status == WEFT_OK) status = weft_am_short(self->to, kReply, self->text.data(), self->text.size(), 0);
    if (status != WEFT_NO_RESOURCE) delete self;
    return status;
  }

  weft_endpoint_t* to;
  std::string text;
};

}  // namespace

int main() try {
  const weft::Context context;
  weft::Worker server(context);
  server.set_handler(kRequest,
                     [](const weft_message_t& request) { weft_pending_add(request.reply, new Reply(request)); });

  // The client could as well be another process: all that it takes from the server is its address.
  weft::Worker client(context);
  const weft::Endpoint to_server(client, server.address());
  std::vector<std::string> answers;
  client.set_handler(kReply, [&](const weft_message_t& reply) { answers.push_back(text_of(reply)); });

  const std::vector<std::string> words = {"warp", "and", "weft"};
  for (std::size_t sent = 0; answers.size() < words.size();) {
    if (sent < words.size()) {
      const weft_status_t status = to_server.am_short(kRequest, words[sent].data(), words[sent].size());
      if (status != WEFT_NO_RESOURCE && weft::check(status) == WEFT_OK) ++sent;
    }
    // Handlers run only here.
    server.progress();
    client.progress();
  }
  for (const std::string& answer : answers) std::puts(answer.c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "echo: %s\n", error.what());
  return 1;
}
