// What the interfaces of rc and ud have in common: their station, and the choice among a peer's paths.
#pragma once

#include "uct/verbs/common/station.h"

namespace weft::uct::verbs {

class VerbsInterface : public PacketInterface {
 public:
  // A station, and the ports that the worker has others on.
  struct Site {
    std::shared_ptr<Station> station;
    std::vector<const Port*> ports;
  };

  VerbsInterface(Worker& worker, const Site& site, Service service, Properties properties, size_t window);
  ~VerbsInterface() override { station_->remove_service(service_); }

  void add_paths(PathList& paths) const final;
  Result<Link*> connect(const Address& peer, bool insists) final;
  void tick() override;

  [[nodiscard]] Station& station() const { return *station_; }
  [[nodiscard]] Port& port() const { return station_->port(); }

 protected:
  // The longest packet that can go to that port.
  [[nodiscard]] virtual size_t max_packet_to(const Location& peer) const = 0;

  Status send_letter(Bytes path, Bytes packet) final;
  [[nodiscard]] Bytes own_path() const final { return station_->path(); }
  [[nodiscard]] std::string describe_path(Bytes path) const final;
  [[nodiscard]] std::string own_trouble() const final { return station_->trouble(); }

 private:
  struct Candidate {
    Nearness nearness;
    DatagramPath path;
  };

  Result<std::vector<Candidate>> candidates_from(const Port& port, const Address& peer) const;

  std::shared_ptr<Station> station_;
  std::vector<const Port*> ports_;
  Service service_;
};

}  // namespace weft::uct::verbs
