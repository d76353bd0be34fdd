// The kernel that does one atomic. It is PTX, which the driver compiles for whichever GPU it has: Pascal or later.
#pragma once

namespace weft::uct::cuda {

// `op` is a weft_atomic_op_t. The scope is the system, so that other GPUs agree on managed memory.
inline constexpr const char* kAtomicKernel = R"(
.version 5.0
.target sm_60
.address_size 64

.visible .entry weft_atomic(.param .u64 p_word, .param .u64 p_operand, .param .u64 p_compare, .param .u64 p_old,
                            .param .u32 p_op, .param .u32 p_width)
{
  .reg .b64 word, operand, compare, place, old;
  .reg .b32 op, width, operand32, compare32, old32;
  .reg .pred is_add, is_and, is_or, is_xor, is_swap, is_cas, is_narrow;

  ld.param.u64 word, [p_word];
  ld.param.u64 operand, [p_operand];
  ld.param.u64 compare, [p_compare];
  ld.param.u64 place, [p_old];
  ld.param.u32 op, [p_op];
  ld.param.u32 width, [p_width];
  cvta.to.global.u64 word, word;
  cvta.to.global.u64 place, place;
  setp.eq.u32 is_add, op, 0;
  setp.eq.u32 is_and, op, 1;
  setp.eq.u32 is_or, op, 2;
  setp.eq.u32 is_xor, op, 3;
  setp.eq.u32 is_swap, op, 4;
  setp.eq.u32 is_cas, op, 5;
  setp.eq.u32 is_narrow, width, 4;
  @is_narrow bra NARROW;

  @is_add atom.global.sys.add.u64 old, [word], operand;
  @is_and atom.global.sys.and.b64 old, [word], operand;
  @is_or atom.global.sys.or.b64 old, [word], operand;
  @is_xor atom.global.sys.xor.b64 old, [word], operand;
  @is_swap atom.global.sys.exch.b64 old, [word], operand;
  @is_cas atom.global.sys.cas.b64 old, [word], compare, operand;
  st.global.u64 [place], old;
  ret;

NARROW:
  cvt.u32.u64 operand32, operand;
  cvt.u32.u64 compare32, compare;
  @is_add atom.global.sys.add.u32 old32, [word], operand32;
  @is_and atom.global.sys.and.b32 old32, [word], operand32;
  @is_or atom.global.sys.or.b32 old32, [word], operand32;
  @is_xor atom.global.sys.xor.b32 old32, [word], operand32;
  @is_swap atom.global.sys.exch.b32 old32, [word], operand32;
  @is_cas atom.global.sys.cas.b32 old32, [word], compare32, operand32;
  cvt.u64.u32 old, old32;
  st.global.u64 [place], old;
  ret;
}
)";

}  // namespace weft::uct::cuda
