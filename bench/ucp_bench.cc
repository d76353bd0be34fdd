// The tests of tagged messages over UCX's UCP.
#include "harness/ucx_tags.h"

int main(int argc, char** argv) { bench::run_tag_test<bench::UcxTags>(bench::Options(argc, argv)); }
