// Put, get and atomics in C++: clients draw tickets from a counter, and each signs the line that its ticket names.
// Build with: c++ -std=c++17 -pthread tickets.cc $(pkg-config --cflags --libs weft)
#include <cstdio>
#include <future>
#include <weft/weft.hpp>

namespace {

constexpr std::size_t kClients = 3;

using Line = std::array<char, 32>;

struct Book {
  std::uint64_t next_ticket;
  Line title;
  std::array<Line, kClients> lines;
};

// A client could as well be another process: it knows the book only by an address and a packed key.
void sign(const weft::Context& context, const weft::Bytes& owner, const weft::Bytes& key, std::uint64_t book_at) {
  const weft::Worker worker(context);
  const weft::Endpoint endpoint(worker, owner);
  const weft::RemoteKey book(endpoint, key);

  const weft_atomic_t add_one{WEFT_ATOMIC_ADD, sizeof(std::uint64_t), 1, 0};
  std::uint64_t ticket = 0;
  Line title{};
  worker.retry([&] { return book.atomic_fetch(add_one, &ticket, book_at + offsetof(Book, next_ticket), nullptr); });
  worker.retry([&] { return book.get_short(&title, sizeof title, book_at + offsetof(Book, title), nullptr); });
  endpoint.flush();

  const std::string line = title.data() + (" " + std::to_string(ticket));
  const std::uint64_t line_at = book_at + offsetof(Book, lines) + ticket * sizeof(Line);
  worker.retry([&] { return book.put_short(line.data(), line.size(), line_at); });
  endpoint.flush();
}

}  // namespace

int main() try {
  Book book{0, {"guest"}, {}};
  const weft::Context context;
  const weft::Memory memory(context, &book, sizeof book);
  const weft::Worker owner(context);

  std::array<std::future<void>, kClients> clients;
  for (auto& client : clients) {
    client = std::async(std::launch::async, sign, std::cref(context), owner.address(), memory.pack_key(),
                        reinterpret_cast<std::uintptr_t>(&book));
  }
  // Some operations on memory that Weft did not allocate take effect only while its owner progresses.
  for (auto& client : clients) {
    while (client.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) owner.progress();
  }
  for (auto& client : clients) client.get();

  for (const Line& line : book.lines) std::puts(line.data());
} catch (const std::exception& error) {
  std::fprintf(stderr, "tickets: %s\n", error.what());
  return 1;
}
