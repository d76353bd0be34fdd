// The harness over UCX's UCT. It is a program of its own, so that neither library is loaded beside the other.
#include "harness/harness.h"
#include "harness/ucx_link.h"

int main(int argc, char** argv) { bench::run_common_test<bench::UcxLink>(bench::Options(argc, argv)); }
