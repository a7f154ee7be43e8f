//go:build !purego

// The integer loops for NEON: see integerLoops, and format for the layout of a panel.
//
// SDOT multiplies signed bytes, so an input block has its 15-bit codes as two digits in base 128:
// the 32 high ones, then the 32 low ones. An expanded block has its quads as signed bytes. Those
// leave no room for factors, so each half of a split block has scales of its own and is added
// to the float sums separately.

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"

#define LOAD_INPUT(first, v) LDR_Q(first+v, 1, 16*(first+v)); AND_V(8, first+v, 28); UMAX_V(9, 9, 8)
#define ROUND(first, v) FMUL_V(first+v, first+v, 10); FCVTNS_V(first+v, first+v)

// ROUND16 stores the digits of a half, and leaves their sum in the first lane of sum.
#define ROUND16(half, a, sum) \
	FOUR(ROUND, a); \
	ADD_V(8, a, a+1); \
	ADD_V(sum, a+2, a+3); \
	ADD_V(sum, sum, 8); \
	ADDV(sum, sum); \
	UZP1_8H(a, a, a+1); \
	UZP1_8H(a+1, a+2, a+3); \
	UZP1_16B(8, a, a+1); \
	AND_V(8, 8, 31); \
	STR_Q(8, 0, 32+16*half); \
	USHR_8H(a, a, 7); \
	USHR_8H(a+1, a+1, 7); \
	UZP1_16B(8, a, a+1); \
	STR_Q(8, 0, 16*half)
#define STORE_TOTAL(sum, n, at) SCVTF_V(sum, sum); FMUL_V(sum, sum, 11); STR_S(sum, n, at)

// func quantise(out *inputBlock, totals, halfTotals, x *float32, blocks int)
TEXT ·quantise(SB), NOSPLIT, $0-40
	MOVD out+0(FP), R0
	MOVD totals+8(FP), R4
	MOVD halfTotals+16(FP), R5
	MOVD x+24(FP), R1
	MOVD blocks+32(FP), R3
	SPLAT(28, 0x7fffffff)
	SPLAT(29, (127-110)<<23) // the least peak, which keeps its reciprocal finite
	SPLAT(30, const_inputLimit)
	SCVTF_V(30, 30)
	MOVI_16B(31, 127)

block:
	// Magnitudes are compared as integers, so that a NaN wins and spoils the scale.
	MOV_V(9, 29)
	FOUR(LOAD_INPUT, 0)
	FOUR(LOAD_INPUT, 4)
	UMAXV(9, 9)
	DUP_LANE0(9, 9)
	FDIV_V(10, 30, 9)
	FDIV_V(11, 9, 30)
	STR_S(11, 0, inputBlock_scale)
	ROUND16(0, 0, 12)
	ROUND16(1, 4, 13)
	ADD_V(14, 12, 13)
	STORE_TOTAL(12, 5, 0)
	STORE_TOTAL(13, 5, 4)
	STORE_TOTAL(14, 4, 0)
	ADD  $128, R1
	ADD  $inputBlock__size, R0
	ADD  $4, R4
	ADD  $8, R5
	SUB  $1, R3
	CBNZ R3, block
	RET

// A walk keeps the block in R2 and its group's header in R1. V28 masks the low plane's bits in
// each byte, V29 the high plane's once in place, and V24+v has the zeros of vector v.

#define SET_ZERO(zero, v) MOVI_16B(24+v, zero)
#define START_WALK(low, high, zero) \
	MOVD stretch_header(R0), R1; \
	MOVD stretch_block(R0), R2; \
	MOVD stretch_blocks(R0), R3; \
	MOVD stretch_left(R0), R4; \
	MOVD stretch_offsets(R0), R5; \
	MOVI_16B(28, (1<<low)-1); \
	MOVI_16B(29, ((1<<high)-1)<<low); \
	FOUR(SET_ZERO, zero); \
	SPLAT(30, 0x01010101); \
	SPLAT(31, 15)

#define WALK(headerBytes, blockBytes) \
	ADD  $(blockBytes), R2; \
	SUB  $1, R3; \
	CBZ  R3, done; \
	SUB  $1, R4; \
	CBNZ R4, block; \
	MOVD R2, R1; \
	ADD  $(headerBytes), R2; \
	MOVD stretch_perGroup(R0), R4; \
	B    block

// Planes. Each macro sets V0 to vector v of quad q of the block, whose planes start at byte at.

#define PLANE(d, bits, at, q, v, to, mask) LDR_Q(d, 2, (at)+(q)%bits*64+16*v); MOVE_BITS(d, (q)/bits*bits, to); AND_V(d, d, mask)
#define HIGH(low, high, at, q, v) PLANE(1, high, at+64*low, q, v, low, 29); ORR_V(0, 0, 1)
#define CODES_8(at, q, v) LDR_Q(0, 2, (at)+(q)*64+16*v)
#define CODES_4(at, q, v) PLANE(0, 4, at, q, v, 0, 28)
#define CODES_2(at, q, v) PLANE(0, 2, at, q, v, 0, 28)
#define CODES_3(at, q, v) CODES_2(at, q, v); HIGH(2, 1, at, q, v)
#define CODES_5(at, q, v) CODES_4(at, q, v); HIGH(4, 1, at, q, v)
#define CODES_6(at, q, v) CODES_4(at, q, v); HIGH(4, 2, at, q, v)

// Codes that pick one of 16 signed levels, which LEVELS keeps in V20.
#define CODES_LEVEL(at, q, v) CODES_4(at, q, v); TBL_16B(0, 20, 0)
#define LEVELS(levels) MOVD $levels(SB), R1; LDR_Q(20, 1, 0)

#define QUAD(USE, CODES, at, q) USE(CODES, at, q, 0); USE(CODES, at, q, 1); USE(CODES, at, q, 2); USE(CODES, at, q, 3)
#define HALF(USE, CODES, at, half) \
	QUAD(USE, CODES, at, 4*half); \
	QUAD(USE, CODES, at, 4*half+1); \
	QUAD(USE, CODES, at, 4*half+2); \
	QUAD(USE, CODES, at, 4*half+3)

// Schemes. A scale or an offset macro sets V1 for vector v of a half, and may use V0.

#define BYTES(d, n, at) LDR_S(d, n, at); UXTL_8B(d, d); UXTL_4H(d, d)
#define FIELD_D(half, v) LDR_D(1, 1, 8*v); FCVTL_4H(1, 1)
#define FIELD_M(half, v) LDR_D(1, 1, 32+8*v); FCVTL_4H(1, 1)
#define FACTOR(i, v) BYTES(0, 2, 16*i+4*v)
#define TIMES_V0 SCVTF_V(0, 0); FMUL_V(1, 1, 0)
#define SCALE_TWO_LEVEL(half, v) FIELD_D(half, v); FACTOR(0, v); TIMES_V0
#define SCALE_SIGNED(half, v) FIELD_D(half, v); LDR_S(0, 2, 16*half+4*v); SXTL_8B(0, 0); SXTL_4H(0, 0); TIMES_V0
#define SCALE_FACTORED(half, v) SCALE_SIGNED(0, v)
#define SCALE_NIBBLE(half, v) FIELD_D(half, v); FACTOR(half, v); AND_V(0, 0, 31); TIMES_V0
#define OFFSET_SHIFTED(half, v) FIELD_M(half, v); FNEG_V(1, 1)
#define OFFSET_TWO_LEVEL(half, v) FIELD_M(half, v); FACTOR(1, v); TIMES_V0
#define OFFSET_NIBBLE(half, v) FIELD_M(half, v); FACTOR(half, v); USHR_8H(0, 0, 4); TIMES_V0

// 2^(e − 128) has the exponent field e − 1. The two scales below 2⁻¹²⁶ become 0.
#define SCALE_POWER_OF_TWO(half, v) BYTES(1, 1, 4*v); UQSUB_16B(1, 1, 30); SHL_V(1, 1, 23)

#define FIXED_ZERO(unused, v)
#define STORED_ZERO(unused, v) BYTES(24+v, 1, 32+4*v); MUL_V(24+v, 24+v, 30)

// These say what follows the first half of a block, and which offsets it has.
#define WHOLE(FINISH, SCALE)
#define SPLIT(FINISH, SCALE) FINISH(SCALE, 0)
#define NO_OFFSETS(USE)
#define SHIFTED_OFFSETS(USE) USE(OFFSET_SHIFTED, 0)
#define TWO_LEVEL_OFFSETS(USE) USE(OFFSET_TWO_LEVEL, 0)
#define NIBBLE_OFFSETS(USE) USE(OFFSET_NIBBLE, 0); USE(OFFSET_NIBBLE, 1)
#define VECTORS(USE, TERM, half) TERM(half, 0); USE(half, 0); TERM(half, 1); USE(half, 1); TERM(half, 2); USE(half, 2); TERM(half, 3); USE(half, 3)

// Dot. R6 is the input block, with the digits of a half in V2 and V3, and R7 its totals. V4+v and
// V8+v sum the high and the low digits, V12+v is the float sum and V16+v the sum of offsets.

#define DOT_VECTOR(CODES, at, q, v) CODES(at, q, v); SUB_16B(0, 0, 24+v); SDOT_LANE(4+v, 0, 2, (q)%4); SDOT_LANE(8+v, 0, 3, (q)%4)
#define DOT_HALF(CODES, at, half) LDR_Q(2, 6, 16*half); LDR_Q(3, 6, 32+16*half); HALF(DOT_VECTOR, CODES, at, half)
#define DOT_SCALE(half, v) \
	SHL_V(0, 4+v, 7); \
	ADD_V(0, 0, 8+v); \
	SCVTF_V(0, 0); \
	FMUL_V(0, 0, 1); \
	FMLA_LANE0(12+v, 0, 2); \
	CLEAR(4, v); \
	CLEAR(8, v)
#define DOT_FINISH(SCALE, half) LDR_S(2, 6, inputBlock_scale); VECTORS(DOT_SCALE, SCALE, half)
#define ADD_OFFSET(half, v) FMLA_LANE0(16+v, 1, 2)
#define DOT_OFFSET(OFFSET, half) LDR_S_NEXT(2, 7); VECTORS(ADD_OFFSET, OFFSET, half)

#define DOT(CODES, low, high, at, headerBytes, zero, ZERO, MIDDLE, SCALE, OFFSETS) \
	START_WALK(low, high, zero); \
	MOVD stretch_x(R0), R6; \
	MOVD stretch_totals(R0), R7; \
	MOVD stretch_sums(R0), R8; \
	VLD1 (R8), [V12.S4, V13.S4, V14.S4, V15.S4]; \
	VLD1 (R5), [V16.S4, V17.S4, V18.S4, V19.S4]; \
	FOUR(CLEAR, 4); \
	FOUR(CLEAR, 8); \
block: \
	FOUR(ZERO, 0); \
	DOT_HALF(CODES, at, 0); \
	MIDDLE(DOT_FINISH, SCALE); \
	DOT_HALF(CODES, at, 1); \
	DOT_FINISH(SCALE, 1); \
	OFFSETS(DOT_OFFSET); \
	ADD  $inputBlock__size, R6; \
	WALK(headerBytes, at+64*(low+high)); \
done: \
	VST1 [V12.S4, V13.S4, V14.S4, V15.S4], (R8); \
	VST1 [V16.S4, V17.S4, V18.S4, V19.S4], (R5); \
	RET

// Expand. R6 is the expanded block.

#define EXPAND_VECTOR(CODES, at, q, v) CODES(at, q, v); SUB_16B(0, 0, 24+v); STR_Q(0, 6, 64*(q)+16*v)
#define STORE_SCALE(half, v) STR_Q(1, 6, (1-half)*FIRST_HALF_SCALES+half*expandedBlock_scales+16*v)
#define EXPAND_SCALES(SCALE, half) VECTORS(STORE_SCALE, SCALE, half)
#define STORE_OFFSET(half, v) STR_Q(1, 5, 16*v)
#define EXPAND_OFFSET(OFFSET, half) VECTORS(STORE_OFFSET, OFFSET, half); ADD $64, R5

#define EXPAND(CODES, low, high, at, headerBytes, zero, ZERO, MIDDLE, SCALE, OFFSETS) \
	START_WALK(low, high, zero); \
	MOVD stretch_expanded(R0), R6; \
block: \
	FOUR(ZERO, 0); \
	HALF(EXPAND_VECTOR, CODES, at, 0); \
	MIDDLE(EXPAND_SCALES, SCALE); \
	HALF(EXPAND_VECTOR, CODES, at, 1); \
	EXPAND_SCALES(SCALE, 1); \
	OFFSETS(EXPAND_OFFSET); \
	ADD  $expandedBlock__size, R6; \
	WALK(headerBytes, at+64*(low+high)); \
done: \
	RET

// The formats: their planes, bytes of factors and of header, zero, and scheme.
#define Q80(LOOP) LOOP(CODES_8, 8, 0, 0, 32, 128, FIXED_ZERO, WHOLE, FIELD_D, NO_OFFSETS)
#define Q40(LOOP) LOOP(CODES_4, 4, 0, 0, 32, 8, FIXED_ZERO, WHOLE, FIELD_D, NO_OFFSETS)
#define Q41(LOOP) LOOP(CODES_4, 4, 0, 0, 64, 0, FIXED_ZERO, WHOLE, FIELD_D, SHIFTED_OFFSETS)
#define Q50(LOOP) LOOP(CODES_5, 4, 1, 0, 32, 16, FIXED_ZERO, WHOLE, FIELD_D, NO_OFFSETS)
#define Q51(LOOP) LOOP(CODES_5, 4, 1, 0, 64, 0, FIXED_ZERO, WHOLE, FIELD_D, SHIFTED_OFFSETS)
#define Q2K(LOOP) LOOP(CODES_2, 2, 0, 32, 64, 0, FIXED_ZERO, SPLIT, SCALE_NIBBLE, NIBBLE_OFFSETS)
#define Q3K(LOOP) LOOP(CODES_3, 2, 1, 32, 32, 4, FIXED_ZERO, SPLIT, SCALE_SIGNED, NO_OFFSETS)
#define Q4K(LOOP) LOOP(CODES_4, 4, 0, 32, 64, 0, FIXED_ZERO, WHOLE, SCALE_TWO_LEVEL, TWO_LEVEL_OFFSETS)
#define Q5K(LOOP) LOOP(CODES_5, 4, 1, 32, 64, 0, FIXED_ZERO, WHOLE, SCALE_TWO_LEVEL, TWO_LEVEL_OFFSETS)
#define Q6K(LOOP) LOOP(CODES_6, 4, 2, 32, 32, 32, FIXED_ZERO, SPLIT, SCALE_SIGNED, NO_OFFSETS)
#define AWQ(LOOP) LOOP(CODES_4, 4, 0, 0, 48, 0, STORED_ZERO, WHOLE, FIELD_D, NO_OFFSETS)
#define MXFP4(LOOP) LEVELS(·levelsMXFP4); LOOP(CODES_LEVEL, 4, 0, 0, 16, 0, FIXED_ZERO, WHOLE, SCALE_POWER_OF_TWO, NO_OFFSETS)
#define IQ4NL(LOOP) LEVELS(·levelsIQ4); LOOP(CODES_LEVEL, 4, 0, 0, 32, 0, FIXED_ZERO, WHOLE, FIELD_D, NO_OFFSETS)
#define IQ4XS(LOOP) LEVELS(·levelsIQ4); LOOP(CODES_LEVEL, 4, 0, 16, 32, 0, FIXED_ZERO, WHOLE, SCALE_FACTORED, NO_OFFSETS)

TEXT ·dotQ80(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q80(DOT)

TEXT ·expandQ80(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q80(EXPAND)

TEXT ·dotQ40(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q40(DOT)

TEXT ·expandQ40(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q40(EXPAND)

TEXT ·dotQ41(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q41(DOT)

TEXT ·expandQ41(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q41(EXPAND)

TEXT ·dotQ50(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q50(DOT)

TEXT ·expandQ50(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q50(EXPAND)

TEXT ·dotQ51(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q51(DOT)

TEXT ·expandQ51(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q51(EXPAND)

TEXT ·dotQ2K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q2K(DOT)

TEXT ·expandQ2K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q2K(EXPAND)

TEXT ·dotQ3K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q3K(DOT)

TEXT ·expandQ3K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q3K(EXPAND)

TEXT ·dotQ4K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q4K(DOT)

TEXT ·expandQ4K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q4K(EXPAND)

TEXT ·dotQ5K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q5K(DOT)

TEXT ·expandQ5K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q5K(EXPAND)

TEXT ·dotQ6K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q6K(DOT)

TEXT ·expandQ6K(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	Q6K(EXPAND)

TEXT ·dotAWQ(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	AWQ(DOT)

TEXT ·expandAWQ(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	AWQ(EXPAND)

TEXT ·dotMXFP4(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	MXFP4(DOT)

TEXT ·expandMXFP4(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	MXFP4(EXPAND)

TEXT ·dotIQ4NL(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	IQ4NL(DOT)

TEXT ·expandIQ4NL(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	IQ4NL(EXPAND)

TEXT ·dotIQ4XS(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	IQ4XS(DOT)

TEXT ·expandIQ4XS(SB), NOSPLIT, $0-8
	MOVD s+0(FP), R0
	IQ4XS(EXPAND)
