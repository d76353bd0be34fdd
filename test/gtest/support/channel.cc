// Notes and barriers as packets on Unix sockets: the sender's rank, the kind, and then the note.
#include "support/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

namespace weft::test {
namespace {

constexpr std::size_t kHeaderSize = 2;
constexpr std::size_t kLongestNote = 2 * kKiB;

}  // namespace

Switchboard::Switchboard(int sides) : sockets_(sides) {
  for (auto& ends : sockets_) expect_system(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
}

Switchboard::~Switchboard() {
  for (const auto& ends : sockets_) {
    for (const int end : ends) close(end);
  }
}

void Channel::send(int to, Kind kind, View note) const {
  if (note.size() > kLongestNote) fail("a note is too long: use Shared");
  Bytes packet(kHeaderSize + note.size());
  packet[0] = static_cast<std::uint8_t>(rank_);
  packet[1] = static_cast<std::uint8_t>(kind);
  overwrite(Buffer(packet).subspan(kHeaderSize), note);
  expect_system(write(switchboard_.writing_end(to), packet.data(), packet.size()) > 0);
}

void Channel::broadcast(Kind kind, View note) const {
  for (int to = 0; to < sides(); ++to) send(to, kind, note);
}

void Channel::collect() {
  std::uint8_t packet[kHeaderSize + kLongestNote];
  for (ssize_t length = 0; (length = recv(descriptor(), packet, sizeof packet, MSG_DONTWAIT)) > 0;) {
    Peer& peer = peers_.at(packet[0]);
    switch (static_cast<Kind>(packet[1])) {
      case Kind::kNote:
        peer.notes.emplace_back(packet + kHeaderSize, packet + length);
        break;
      case Kind::kBarrier:
        ++peer.barriers;
        break;
      case Kind::kFinished:
        ++peer.finishing_rounds;
        break;
      case Kind::kGone:
        peer.gone = true;
        break;
    }
  }
}

Bytes Channel::take_note(int from) {
  std::deque<Bytes>& notes = peers_.at(from).notes;
  Bytes note = std::move(notes.front());
  notes.pop_front();
  return note;
}

bool Channel::all_reached(int barrier) const {
  return std::ranges::all_of(peers_, [&](const Peer& peer) { return peer.gone || peer.barriers >= barrier; });
}

bool Channel::all_finished(int rounds) const {
  return std::ranges::all_of(peers_, [&](const Peer& peer) { return peer.gone || peer.finishing_rounds >= rounds; });
}

}  // namespace weft::test
