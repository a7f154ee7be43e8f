//go:build !purego

// The integer loops for AVX2: see integerLoops, and format for the layout of a panel.
//
// VPMADDWD multiplies pairs of 16-bit codes. Splitting a quad into its even and odd bytes pairs
// columns 0 and 2, then 1 and 3, so input blocks and expanded blocks keep their codes in that order.
// A vector holds eight of a panel's rows: h is 0 for the first eight and 1 for the rest.

#include "go_asm.h"
#include "textflag.h"

#define SPLAT(bits, x, y) MOVL $(bits), AX; VMOVD AX, x; VPBROADCASTD x, y

DATA pairOrder<>+0(SB)/8, $0x0706030205040100
DATA pairOrder<>+8(SB)/8, $0x0f0e0b0a0d0c0908
GLOBL pairOrder<>(SB), RODATA|NOPTR, $16

// func quantise(out *inputBlock, totals, halfTotals, x *float32, blocks int)
TEXT ·quantise(SB), NOSPLIT, $0-40
	MOVQ out+0(FP), DI
	MOVQ totals+8(FP), R8
	MOVQ halfTotals+16(FP), R9
	MOVQ x+24(FP), SI
	MOVQ blocks+32(FP), CX
	SPLAT(0x7fffffff, X14, Y14)
	SPLAT((127-110)<<23, X13, Y13) // the least peak, which keeps its reciprocal finite
	SPLAT(const_inputLimit, X12, Y12)
	VCVTDQ2PS Y12, Y12
	VBROADCASTI128 pairOrder<>(SB), Y11

block:
	// Magnitudes are compared as integers, so that a NaN wins and spoils the scale.
	VPAND   (SI), Y14, Y0
	VPAND   32(SI), Y14, Y1
	VPAND   64(SI), Y14, Y2
	VPAND   96(SI), Y14, Y3
	VPMAXSD Y1, Y0, Y0
	VPMAXSD Y3, Y2, Y2
	VPMAXSD Y13, Y0, Y0
	VPMAXSD Y2, Y0, Y0
	VPERM2I128 $1, Y0, Y0, Y1
	VPMAXSD Y1, Y0, Y0
	VPSHUFD $0x4e, Y0, Y1
	VPMAXSD Y1, Y0, Y0
	VPSHUFD $0xb1, Y0, Y1
	VPMAXSD Y1, Y0, Y0
	VDIVPS  Y0, Y12, Y4
	VDIVSS  X12, X0, X5
	VMOVSS  X5, inputBlock_scale(DI)

#define ROUND16(at, sum) \
	VMULPS    (2*at)(SI), Y4, Y0; \
	VMULPS    (2*at+32)(SI), Y4, Y1; \
	VCVTPS2DQ Y0, Y0; \
	VCVTPS2DQ Y1, Y1; \
	VPADDD    Y0, Y1, sum; \
	VPACKSSDW Y1, Y0, Y0; \
	VPERMQ    $0xd8, Y0, Y0; \
	VPSHUFB   Y11, Y0, Y0; \
	VMOVDQU   Y0, at(DI)

	ROUND16(0, Y2)
	ROUND16(32, Y3)
	VPHADDD Y3, Y2, Y2
	VEXTRACTI128 $1, Y2, X3
	VPADDD  X3, X2, X2
	VPHADDD X2, X2, X2 // first, last, first, last
	VMOVQ   X2, inputBlock_sums(DI)
	VPSHUFD $0xb1, X2, X3
	VPADDD  X2, X3, X3
	VMOVD   X3, (inputBlock_sums+8)(DI)
	VPBLENDD $12, X3, X2, X2
	VCVTDQ2PS X2, X2
	VBROADCASTSS X5, X5
	VMULPS  X5, X2, X2
	VMOVQ   X2, (R9)
	VEXTRACTPS $2, X2, (R8)
	ADDQ $128, SI
	ADDQ $inputBlock__size, DI
	ADDQ $4, R8
	ADDQ $8, R9
	DECQ CX
	JNZ  block
	VZEROUPPER
	RET

// Planes. Each macro sets Y0 to quad q of the block at SI, whose planes start at byte at.
// Y14 masks the low plane's bits in each byte, and Y13 the high plane's, once in place.

#define WORD_OF(at, word, h) ((at)+(word)*64+(h)*32)(SI)
#define LOW(bits, at, q, h) VMOVDQU WORD_OF(at, (q)%bits, h), Y0; VPSRLW $((q)/bits*bits), Y0, Y0; VPAND Y14, Y0, Y0
#define LOW_FIRST(at, q, h) VPAND WORD_OF(at, q, h), Y14, Y0
#define MERGE(shift, by) shift $(by), Y1, Y1; VPAND Y13, Y1, Y1; VPOR Y1, Y0, Y0
#define HIGH(bits, shift, by, at, q, h) VMOVDQU WORD_OF(at, (q)%bits, h), Y1; MERGE(shift, by)

// A layout has one macro for quads 0 to 3 and one for 4 to 7, which shift their bits the other way.
#define FRONT_8(at, q, h) VMOVDQU WORD_OF(at, q, h), Y0
#define BACK_8(at, q, h) FRONT_8(at, q, h)
#define FRONT_4(at, q, h) LOW_FIRST(at, q, h)
#define BACK_4(at, q, h) LOW(4, at, q, h)
#define FRONT_5(at, q, h) FRONT_4(at, q, h); HIGH(1, VPSLLW, 4-q, at+256, q, h)
#define BACK_5(at, q, h) BACK_4(at, q, h); HIGH(1, VPSRLW, q-4, at+256, q, h)
#define FRONT_6(at, q, h) FRONT_4(at, q, h); HIGH(2, VPSLLW, 4-q/2*2, at+256, q, h)
#define BACK_6(at, q, h) BACK_4(at, q, h); HIGH(2, VPSRLW, q/2*2-4, at+256, q, h)
#define FRONT_2(at, q, h) LOW(2, at, q, h)
#define BACK_2(at, q, h) LOW(2, at, q, h)
#define FRONT_3(at, q, h) LOW(2, at, q, h); VMOVDQU WORD_OF(at+128, 0, h), Y1; VPSLLW $2, Y1, Y1; MERGE(VPSRLW, q)
#define BACK_3(at, q, h) LOW(2, at, q, h); HIGH(1, VPSRLW, q-2, at+128, q, h)

#define MASKS(low, high) \
	SPLAT(low*0x01010101, X14, Y14); \
	SPLAT(high*0x01010101, X13, Y13); \
	SPLAT(0x00ff00ff, X12, Y12)

// Codes that pick one of 16 levels become that level plus 128. LEVELS replaces MASKS, and keeps those in Y13.
#define FRONT_LEVEL(at, q, h) FRONT_4(at, q, h); VPSHUFB Y0, Y13, Y0
#define BACK_LEVEL(at, q, h) BACK_4(at, q, h); VPSHUFB Y0, Y13, Y0
#define LEVELS(levels) MASKS(15, 128); VBROADCASTI128 levels(SB), Y0; VPXOR Y0, Y13, Y13

// SPLIT leaves the even bytes of Y0 in Y1 and the odd ones in Y0.
#define SPLIT VPAND Y12, Y0, Y1; VPSRLW $8, Y0, Y0

#define HALF(EACH, CODES, at, q0, q1, q2, q3) EACH(CODES, at, q0); EACH(CODES, at, q1); EACH(CODES, at, q2); EACH(CODES, at, q3)

// A walk keeps the block in SI and its group's header in BX.
#define START_WALK \
	MOVQ stretch_header(DX), BX; \
	MOVQ stretch_block(DX), SI; \
	MOVQ stretch_blocks(DX), CX; \
	MOVQ stretch_left(DX), R8; \
	MOVQ stretch_offsets(DX), R9

#define WALK(headerBytes, blockBytes) \
	ADDQ $(blockBytes), SI; \
	DECQ CX; \
	JZ   done; \
	DECQ R8; \
	JNZ  block; \
	MOVQ SI, BX; \
	ADDQ $(headerBytes), SI; \
	MOVQ stretch_perGroup(DX), R8; \
	JMP  block

// Schemes. SCALE and OFFSET set Y1, and may use Y0.

#define FIELD_D(h) VCVTPH2PS (h*16)(BX), Y1
#define FIELD_M(h) VCVTPH2PS (32+h*16)(BX), Y1
#define FACTOR(i, h, y) VPMOVZXBD (i*16+h*8)(SI), y
#define TIMES_Y0 VCVTDQ2PS Y0, Y0; VMULPS Y0, Y1, Y1
#define SCALE_TWO_LEVEL(h) FIELD_D(h); FACTOR(0, h, Y0); TIMES_Y0
#define OFFSET_TWO_LEVEL(i, h) FIELD_M(h); FACTOR(1, h, Y0); TIMES_Y0
#define OFFSET_SHIFTED(i, h) FIELD_M(h); VPXOR Y0, Y0, Y0; VSUBPS Y1, Y0, Y1
#define OFFSET_NIBBLE(i, h) FIELD_M(h); FACTOR(i, h, Y0); VPSRLD $4, Y0, Y0; TIMES_Y0
#define SIGNED_FACTOR(i, h, y) VPMOVSXBD (i*16+h*8)(SI), y
#define SCALE_FACTORED(h) FIELD_D(h); SIGNED_FACTOR(0, h, Y0); TIMES_Y0
#define NIBBLE_FACTOR(i, h, y) FACTOR(i, h, y); VPSLLD $28, y, y; VPSRLD $28, y, y

// 2^(e − 128) has the exponent field e − 1, and Y15 holds that 1. The two scales below 2⁻¹²⁶ become 0.
#define SCALE_POWER_OF_TWO(h) VPMOVZXBD (h*8)(BX), Y1; VPSUBUSB Y15, Y1, Y1; VPSLLD $23, Y1, Y1

// These apply USE to each offset of a block, and then give next their count.
#define NO_OFFSETS(USE, next)
#define SHIFTED_OFFSETS(USE, next) USE(OFFSET_SHIFTED, 0); next(1)
#define TWO_LEVEL_OFFSETS(USE, next) USE(OFFSET_TWO_LEVEL, 0); next(1)
#define NIBBLE_OFFSETS(USE, next) USE(OFFSET_NIBBLE, 0); USE(OFFSET_NIBBLE, 1); next(2)

// Dot. DI is the input block and R10 its totals. For each h, Y4+h is the integer sum, Y6+h the
// float sum and Y8+h the sum of offsets. Y10+h holds the first half of a split block.

#define DOT_ROWS(CODES, at, q, h, sum) \
	CODES(at, q, h); \
	SPLIT; \
	VPMADDWD Y2, Y1, Y1; \
	VPMADDWD Y3, Y0, Y0; \
	VPADDD   Y1, Y0, Y0; \
	VPADDD   Y0, sum, sum

#define DOT_QUAD(CODES, at, q) \
	VBROADCASTSS (q*8)(DI), Y2; \
	VBROADCASTSS (q*8+4)(DI), Y3; \
	DOT_ROWS(CODES, at, q, 0, Y4); \
	DOT_ROWS(CODES, at, q, 1, Y5)

#define CLEAR_SUMS VPXOR Y4, Y4, Y4; VPXOR Y5, Y5, Y5

// Codes are multiplied as they are stored. These correct the sums after a half or a whole block.
#define AS_IS(zeroBit)
#define LESS_ZERO_OF(i, zeroBit) \
	VBROADCASTSS (inputBlock_sums+4*i)(DI), Y0; \
	VPSLLD $(zeroBit), Y0, Y0; \
	VPSUBD Y0, Y4, Y4; \
	VPSUBD Y0, Y5, Y5
#define LESS_ZERO(zeroBit) LESS_ZERO_OF(2, zeroBit)
#define LESS_STORED_ZERO(zeroBit) \
	VBROADCASTSS (inputBlock_sums+8)(DI), Y2; \
	VPMOVZXBD 32(BX), Y0; \
	VPMOVZXBD 40(BX), Y1; \
	VPMULLD Y2, Y0, Y0; \
	VPMULLD Y2, Y1, Y1; \
	VPSUBD  Y0, Y4, Y4; \
	VPSUBD  Y1, Y5, Y5
#define TIMES(GET, i, a, b) GET(i, 0, Y0); GET(i, 1, Y1); VPMULLD Y0, Y4, a; VPMULLD Y1, Y5, b
#define FIRST_TIMES(GET) TIMES(GET, 0, Y10, Y11); CLEAR_SUMS
#define SECOND_TIMES(GET) TIMES(GET, 1, Y4, Y5); VPADDD Y10, Y4, Y4; VPADDD Y11, Y5, Y5
#define SIGNED_FIRST(zeroBit) LESS_ZERO_OF(0, zeroBit); FIRST_TIMES(SIGNED_FACTOR)
#define SIGNED_SECOND(zeroBit) LESS_ZERO_OF(1, zeroBit); SECOND_TIMES(SIGNED_FACTOR)
#define NIBBLE_FIRST(zeroBit) FIRST_TIMES(NIBBLE_FACTOR)
#define NIBBLE_SECOND(zeroBit) SECOND_TIMES(NIBBLE_FACTOR)

#define DOT_SCALE(SCALE, h, sum, total) SCALE(h); VCVTDQ2PS sum, sum; VMULPS Y1, sum, sum; VFMADD231PS Y2, sum, total
#define DOT_OFFSET(OFFSET, i) \
	VBROADCASTSS (4*i)(R10), Y2; \
	OFFSET(i, 0); \
	VFMADD231PS Y2, Y1, Y8; \
	OFFSET(i, 1); \
	VFMADD231PS Y2, Y1, Y9
#define NEXT_TOTALS(n) ADDQ $(4*n), R10

// FETCH prefetches four addresses, spread over some bytes of the block.
#define FETCH(from, bytes) \
	PREFETCHT0 (const_streamAhead+from)(SI); \
	PREFETCHT0 (const_streamAhead+from+(bytes)/4)(SI); \
	PREFETCHT0 (const_streamAhead+from+(bytes)/2)(SI); \
	PREFETCHT0 (const_streamAhead+from+(bytes)*3/4)(SI)

#define DOT(FRONT, BACK, at, blockBytes, headerBytes, MIDDLE, END, zeroBit, SCALE, OFFSETS) \
	START_WALK; \
	MOVQ stretch_x(DX), DI; \
	MOVQ stretch_totals(DX), R10; \
	MOVQ stretch_sums(DX), R11; \
	VMOVUPS (R11), Y6; \
	VMOVUPS 32(R11), Y7; \
	VMOVUPS (R9), Y8; \
	VMOVUPS 32(R9), Y9; \
block: \
	CLEAR_SUMS; \
	FETCH(0, (blockBytes)/2); \
	HALF(DOT_QUAD, FRONT, at, 0, 1, 2, 3); \
	MIDDLE(zeroBit); \
	FETCH((blockBytes)/2, (blockBytes)/2); \
	HALF(DOT_QUAD, BACK, at, 4, 5, 6, 7); \
	END(zeroBit); \
	VBROADCASTSS inputBlock_scale(DI), Y2; \
	DOT_SCALE(SCALE, 0, Y4, Y6); \
	DOT_SCALE(SCALE, 1, Y5, Y7); \
	OFFSETS(DOT_OFFSET, NEXT_TOTALS); \
	ADDQ $inputBlock__size, DI; \
	WALK(headerBytes, blockBytes); \
done: \
	VMOVUPS Y6, (R11); \
	VMOVUPS Y7, 32(R11); \
	VMOVUPS Y8, (R9); \
	VMOVUPS Y9, 32(R9); \
	VZEROUPPER; \
	RET

// Expand. DI is the expanded block. For each h, Y4+h is the zero and Y6+h the factor, in both
// halves of each lane.

#define TWICE(y) VPSLLD $16, y, Y0; VPBLENDW $0xaa, Y0, y, y
#define NO_TERMS(i)
#define STORED_ZEROS(i) VPMOVZXBD 32(BX), Y4; VPMOVZXBD 40(BX), Y5; TWICE(Y4); TWICE(Y5)
#define FACTORS(GET, i) GET(i, 0, Y6); GET(i, 1, Y7); TWICE(Y6); TWICE(Y7)
#define SIGNED_FACTORS(i) FACTORS(SIGNED_FACTOR, i)
#define NIBBLE_FACTORS(i) FACTORS(NIBBLE_FACTOR, i)

#define PLAIN(zero, factor)
#define CENTRED(zero, factor) VPSUBW zero, Y1, Y1; VPSUBW zero, Y0, Y0
#define FOLDED(zero, factor) CENTRED(zero, factor); VPMULLW factor, Y1, Y1; VPMULLW factor, Y0, Y0

#define EXPAND_ROWS(FIX, CODES, at, q, h, zero, factor) \
	CODES(at, q, h); \
	SPLIT; \
	FIX(zero, factor); \
	VMOVDQU Y1, (q*128+h*32)(DI); \
	VMOVDQU Y0, (q*128+64+h*32)(DI)

#define EXPAND_QUAD(FIX, CODES, at, q) EXPAND_ROWS(FIX, CODES, at, q, 0, Y4, Y6); EXPAND_ROWS(FIX, CODES, at, q, 1, Y5, Y7)
#define PLAIN_QUAD(CODES, at, q) EXPAND_QUAD(PLAIN, CODES, at, q)
#define CENTRED_QUAD(CODES, at, q) EXPAND_QUAD(CENTRED, CODES, at, q)
#define FOLDED_QUAD(CODES, at, q) EXPAND_QUAD(FOLDED, CODES, at, q)
#define EXPAND_OFFSET(OFFSET, i) OFFSET(i, 0); VMOVUPS Y1, (64*i)(R9); OFFSET(i, 1); VMOVUPS Y1, (64*i+32)(R9)
#define NEXT_OFFSETS(n) ADDQ $(64*n), R9

#define EXPAND(FRONT, BACK, at, blockBytes, headerBytes, QUAD, TERMS, zero, SCALE, OFFSETS) \
	START_WALK; \
	MOVQ stretch_expanded(DX), DI; \
	SPLAT(zero*0x00010001, X4, Y4); \
	VMOVDQA Y4, Y5; \
block: \
	TERMS(0); \
	HALF(QUAD, FRONT, at, 0, 1, 2, 3); \
	TERMS(1); \
	HALF(QUAD, BACK, at, 4, 5, 6, 7); \
	SCALE(0); \
	VMOVUPS Y1, expandedBlock_scales(DI); \
	SCALE(1); \
	VMOVUPS Y1, (expandedBlock_scales+32)(DI); \
	OFFSETS(EXPAND_OFFSET, NEXT_OFFSETS); \
	ADDQ $expandedBlock__size, DI; \
	WALK(headerBytes, blockBytes); \
done: \
	VZEROUPPER; \
	RET

// The formats. The numbers are the bytes of factors, of a block and of a header, and then the zero:
// for dot, as the number of its one bit.

TEXT ·dotQ80(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(0, 0)
	DOT(FRONT_8, BACK_8, 0, 512, 32, AS_IS, LESS_ZERO, 7, FIELD_D, NO_OFFSETS)

TEXT ·expandQ80(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(0, 0)
	EXPAND(FRONT_8, BACK_8, 0, 512, 32, CENTRED_QUAD, NO_TERMS, 128, FIELD_D, NO_OFFSETS)

TEXT ·dotQ40(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 0)
	DOT(FRONT_4, BACK_4, 0, 256, 32, AS_IS, LESS_ZERO, 3, FIELD_D, NO_OFFSETS)

TEXT ·expandQ40(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 0)
	EXPAND(FRONT_4, BACK_4, 0, 256, 32, CENTRED_QUAD, NO_TERMS, 8, FIELD_D, NO_OFFSETS)

TEXT ·dotQ41(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 0)
	DOT(FRONT_4, BACK_4, 0, 256, 64, AS_IS, AS_IS, 0, FIELD_D, SHIFTED_OFFSETS)

TEXT ·expandQ41(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 0)
	EXPAND(FRONT_4, BACK_4, 0, 256, 64, PLAIN_QUAD, NO_TERMS, 0, FIELD_D, SHIFTED_OFFSETS)

TEXT ·dotQ50(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 16)
	DOT(FRONT_5, BACK_5, 0, 320, 32, AS_IS, LESS_ZERO, 4, FIELD_D, NO_OFFSETS)

TEXT ·expandQ50(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 16)
	EXPAND(FRONT_5, BACK_5, 0, 320, 32, CENTRED_QUAD, NO_TERMS, 16, FIELD_D, NO_OFFSETS)

TEXT ·dotQ51(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 16)
	DOT(FRONT_5, BACK_5, 0, 320, 64, AS_IS, AS_IS, 0, FIELD_D, SHIFTED_OFFSETS)

TEXT ·expandQ51(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 16)
	EXPAND(FRONT_5, BACK_5, 0, 320, 64, PLAIN_QUAD, NO_TERMS, 0, FIELD_D, SHIFTED_OFFSETS)

TEXT ·dotQ2K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(3, 0)
	DOT(FRONT_2, BACK_2, 32, 160, 64, NIBBLE_FIRST, NIBBLE_SECOND, 0, FIELD_D, NIBBLE_OFFSETS)

TEXT ·expandQ2K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(3, 0)
	EXPAND(FRONT_2, BACK_2, 32, 160, 64, FOLDED_QUAD, NIBBLE_FACTORS, 0, FIELD_D, NIBBLE_OFFSETS)

TEXT ·dotQ3K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(3, 4)
	DOT(FRONT_3, BACK_3, 32, 224, 32, SIGNED_FIRST, SIGNED_SECOND, 2, FIELD_D, NO_OFFSETS)

TEXT ·expandQ3K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(3, 4)
	EXPAND(FRONT_3, BACK_3, 32, 224, 32, FOLDED_QUAD, SIGNED_FACTORS, 4, FIELD_D, NO_OFFSETS)

TEXT ·dotQ4K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 0)
	DOT(FRONT_4, BACK_4, 32, 288, 64, AS_IS, AS_IS, 0, SCALE_TWO_LEVEL, TWO_LEVEL_OFFSETS)

TEXT ·expandQ4K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 0)
	EXPAND(FRONT_4, BACK_4, 32, 288, 64, PLAIN_QUAD, NO_TERMS, 0, SCALE_TWO_LEVEL, TWO_LEVEL_OFFSETS)

TEXT ·dotQ5K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 16)
	DOT(FRONT_5, BACK_5, 32, 352, 64, AS_IS, AS_IS, 0, SCALE_TWO_LEVEL, TWO_LEVEL_OFFSETS)

TEXT ·expandQ5K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 16)
	EXPAND(FRONT_5, BACK_5, 32, 352, 64, PLAIN_QUAD, NO_TERMS, 0, SCALE_TWO_LEVEL, TWO_LEVEL_OFFSETS)

TEXT ·dotQ6K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 48)
	DOT(FRONT_6, BACK_6, 32, 416, 32, SIGNED_FIRST, SIGNED_SECOND, 5, FIELD_D, NO_OFFSETS)

TEXT ·expandQ6K(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 48)
	EXPAND(FRONT_6, BACK_6, 32, 416, 32, FOLDED_QUAD, SIGNED_FACTORS, 32, FIELD_D, NO_OFFSETS)

TEXT ·dotAWQ(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 0)
	DOT(FRONT_4, BACK_4, 0, 256, 48, AS_IS, LESS_STORED_ZERO, 0, FIELD_D, NO_OFFSETS)

TEXT ·expandAWQ(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	MASKS(15, 0)
	EXPAND(FRONT_4, BACK_4, 0, 256, 48, CENTRED_QUAD, STORED_ZEROS, 0, FIELD_D, NO_OFFSETS)

TEXT ·dotMXFP4(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	LEVELS(·levelsMXFP4)
	SPLAT(1, X15, Y15)
	DOT(FRONT_LEVEL, BACK_LEVEL, 0, 256, 16, AS_IS, LESS_ZERO, 7, SCALE_POWER_OF_TWO, NO_OFFSETS)

TEXT ·expandMXFP4(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	LEVELS(·levelsMXFP4)
	SPLAT(1, X15, Y15)
	EXPAND(FRONT_LEVEL, BACK_LEVEL, 0, 256, 16, CENTRED_QUAD, NO_TERMS, 128, SCALE_POWER_OF_TWO, NO_OFFSETS)

TEXT ·dotIQ4NL(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	LEVELS(·levelsIQ4)
	DOT(FRONT_LEVEL, BACK_LEVEL, 0, 256, 32, AS_IS, LESS_ZERO, 7, FIELD_D, NO_OFFSETS)

TEXT ·expandIQ4NL(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	LEVELS(·levelsIQ4)
	EXPAND(FRONT_LEVEL, BACK_LEVEL, 0, 256, 32, CENTRED_QUAD, NO_TERMS, 128, FIELD_D, NO_OFFSETS)

TEXT ·dotIQ4XS(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	LEVELS(·levelsIQ4)
	DOT(FRONT_LEVEL, BACK_LEVEL, 16, 272, 32, AS_IS, LESS_ZERO, 7, SCALE_FACTORED, NO_OFFSETS)

TEXT ·expandIQ4XS(SB), NOSPLIT, $0-8
	MOVQ s+0(FP), DX
	LEVELS(·levelsIQ4)
	EXPAND(FRONT_LEVEL, BACK_LEVEL, 16, 272, 32, CENTRED_QUAD, NO_TERMS, 128, SCALE_FACTORED, NO_OFFSETS)
