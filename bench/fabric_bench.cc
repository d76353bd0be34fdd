// The harness over bare libfabric. `transport` names the provider.
#include "harness/fabric_link.h"
#include "harness/harness.h"

int main(int argc, char** argv) { bench::run_common_test<bench::FabricLink>(bench::Options(argc, argv)); }
