//go:build !purego

// The register tiles for NEON. Row r of a tile has its 16 sums in V4r to V4r+3, and general
// register 8+r points at its input.

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"

#define ROWS1(EACH, a) EACH(a, 0)
#define ROWS2(EACH, a) ROWS1(EACH, a); EACH(a, 1)
#define ROWS3(EACH, a) ROWS2(EACH, a); EACH(a, 2)
#define ROWS4(EACH, a) ROWS3(EACH, a); EACH(a, 3)
#define ROWS5(EACH, a) ROWS4(EACH, a); EACH(a, 4)
#define ROWS6(EACH, a) ROWS5(EACH, a); EACH(a, 5)
#define EACH_VECTOR(EACH, r) FOUR(EACH, r)

#define ROW_POINTERS(stride) \
	ADD stride, R8, R9; \
	ADD stride, R9, R10; \
	ADD stride, R10, R11; \
	ADD stride, R11, R12; \
	ADD stride, R12, R13

// The integer tile: see integer_arm64.s for its operands. R2 is the expanded block, V24 to V27
// are a quad of it, and V16+r has 16 digits of row r. General register 12+r points at its sums.

#define CLEAR_SUM(r, v) CLEAR(4*(r), v)
#define RAISE_SUM(r, v) SHL_V(4*(r)+v, 4*(r)+v, 7)
#define LOAD_DIGITS(at, r) LDR_Q(16+r, 8+r, at)
#define LOAD_CODES(at, v) LDR_Q(24+v, 2, (at)+16*v)
#define DOT_ROW(i, r) SDOT_LANE(4*r, 24, 16+r, i); SDOT_LANE(4*r+1, 25, 16+r, i); SDOT_LANE(4*r+2, 26, 16+r, i); SDOT_LANE(4*r+3, 27, 16+r, i)
#define QUAD(ROWS, half, i) FOUR(LOAD_CODES, 256*half+64*i); ROWS(DOT_ROW, i)
#define DIGITS(ROWS, half, place) \
	ROWS(LOAD_DIGITS, 32*place+16*half); \
	QUAD(ROWS, half, 0); \
	QUAD(ROWS, half, 1); \
	QUAD(ROWS, half, 2); \
	QUAD(ROWS, half, 3)

#define SCALE_SUM(r, v) \
	SCVTF_V(4*(r)+v, 4*(r)+v); \
	FMUL_V(4*(r)+v, 4*(r)+v, 24+v); \
	LDR_Q(28, 12+(r), 16*v); \
	FMLA_LANE0(28, 4*(r)+v, 16+(r)); \
	STR_Q(28, 12+(r), 16*v)
#define LOAD_SCALE(unused, r) LDR_S(16+r, 8+r, inputBlock_scale)
#define FINISH(ROWS, scales) FOUR(LOAD_CODES, scales); ROWS(LOAD_SCALE, 0); ROWS(EACH_VECTOR, SCALE_SUM)

#define WHOLE_BLOCK(ROWS) \
	ROWS(EACH_VECTOR, CLEAR_SUM); \
	DIGITS(ROWS, 0, 0); \
	DIGITS(ROWS, 1, 0); \
	ROWS(EACH_VECTOR, RAISE_SUM); \
	DIGITS(ROWS, 0, 1); \
	DIGITS(ROWS, 1, 1); \
	FINISH(ROWS, expandedBlock_scales)

#define HALF_BLOCK(ROWS, half, scales) \
	ROWS(EACH_VECTOR, CLEAR_SUM); \
	DIGITS(ROWS, half, 0); \
	ROWS(EACH_VECTOR, RAISE_SUM); \
	DIGITS(ROWS, half, 1); \
	FINISH(ROWS, scales)

#define FETCH_BLOCK \
	MOVD (tile_next+prefetching_fetches)(R0), R1; \
	PRFM (R6), PLDL1KEEP; \
	ADD  R7, R6; \
	SUB  $1, R1; \
	CBNZ R1, -3(PC)

#define NEXT_BLOCK(label) \
	ADD  $expandedBlock__size, R2; \
	ADD  $inputBlock__size, R8; \
	ADD  $inputBlock__size, R9; \
	ADD  $inputBlock__size, R10; \
	ADD  $inputBlock__size, R11; \
	SUB  $1, R3; \
	CBNZ R3, label; \
	MOVD R6, (tile_next+prefetching_ahead)(R0); \
	RET

#define INTEGER_TILE(n, ROWS, whole, split, other) \
	CMP  $n, R4; \
	BNE  other; \
	CBNZ R5, split; \
whole: \
	FETCH_BLOCK; \
	WHOLE_BLOCK(ROWS); \
	NEXT_BLOCK(whole); \
split: \
	FETCH_BLOCK; \
	HALF_BLOCK(ROWS, 0, FIRST_HALF_SCALES); \
	HALF_BLOCK(ROWS, 1, expandedBlock_scales); \
	NEXT_BLOCK(split); \
other:

// func integerTileNEON(t *tile)
TEXT ·integerTileNEON(SB), NOSPLIT, $0-8
	MOVD  t+0(FP), R0
	MOVD  tile_w(R0), R2
	MOVD  tile_blocks(R0), R3
	MOVD  tile_x(R0), R8
	MOVD  tile_xStride(R0), R4
	MOVD  $inputBlock__size, R5
	MUL   R5, R4
	ROW_POINTERS(R4)
	MOVD  tile_sums(R0), R12
	MOVD  tile_sumsStride(R0), R4
	ADD   R4<<2, R12, R13
	ADD   R4<<2, R13, R14
	ADD   R4<<2, R14, R15
	MOVD  tile_rows(R0), R4
	MOVBU tile_split(R0), R5
	MOVD  (tile_next+prefetching_ahead)(R0), R6
	MOVD  (tile_next+prefetching_step)(R0), R7
	INTEGER_TILE(4, ROWS4, whole4, split4, under4)
	INTEGER_TILE(3, ROWS3, whole3, split3, under3)
	INTEGER_TILE(2, ROWS2, whole2, split2, under2)
	INTEGER_TILE(1, ROWS1, whole1, split1, under1)
	RET

// The float tiles. R2 is a column of the panel, R7 the step between columns and R6 says where
// to prefetch, by steps of R21. A column is widened into V24 to V27, and V28 has its input.
// The rows of out are R14 apart from R1 on, and those of the start R20 apart from R19 on.

#define COLUMN_F32(w, v) LDR_Q(24+v, w, 16*v)
#define COLUMN_F16(w, v) LDR_D(24+v, w, 8*v); FCVTL_4H(24+v, 24+v)
#define COLUMN_BF16(w, v) LDR_D(24+v, w, 8*v); SHLL_4H(24+v, 24+v)

// An e4m3 float's bits, moved to their places in a float16, make a 256th of it. V29 has the spare copy of each sign.
#define COLUMN_FP8(w, v) LDR_S(24+v, w, 4*v); SSHLL_8B(24+v, 24+v, 7); BIC_V(24+v, 24+v, 29); FCVTL_4H(24+v, 24+v)

#define LOAD_SUM(r, v) LDR_Q(4*(r)+v, 15, 16*v)
#define STORE_SUM(r, v) STR_Q(4*(r)+v, 15, 16*v)
#define MOVE_ROW(EACH, r) FOUR(EACH, r); ADD R14, R15
#define MOVE_SUMS(ROWS, EACH) MOVD R1, R15; ROWS(MOVE_ROW, EACH)
#define ADD_START(r, v) LDR_Q(24+v, 19, 16*v); FADD_V(4*(r)+v, 4*(r)+v, 24+v)
#define START_ROW(unused, r) FOUR(ADD_START, r); ADD R20, R19
#define FMA(r, v) FMLA_LANE0(4*(r)+v, 24+v, 28)
#define FMA_ROW(unused, r) LDR_S_NEXT(28, 8+r); FOUR(FMA, r)
#define NEXT_COLUMN(label) ADD R7, R2; SUB $1, R3; CBNZ R3, label

#define FLOAT_LOOP(ROWS, COLUMN, label) \
label: \
	PRFM (R6), PLDL1KEEP; \
	ADD  R21, R6; \
	FOUR(COLUMN, 2); \
	ROWS(FMA_ROW, 0); \
	NEXT_COLUMN(label)

// BY_TYPE runs the one of four loops that suits the type in R5.
#define BY_TYPE(LOOP, ROWS, f32, f16, bf16, fp8, begin, end, store) \
	ROWS(EACH_VECTOR, CLEAR_SUM); \
	CBNZ R19, begin; \
	MOVE_SUMS(ROWS, LOAD_SUM); \
begin: \
	CMP $const_typeF16, R5; \
	BEQ f16; \
	CMP $const_typeBF16, R5; \
	BEQ bf16; \
	CMP $const_typeFP8, R5; \
	BEQ fp8; \
	LOOP(ROWS, COLUMN_F32, f32); \
	B   end; \
	LOOP(ROWS, COLUMN_F16, f16); \
	B   end; \
	LOOP(ROWS, COLUMN_FP8, fp8); \
	B   end; \
	LOOP(ROWS, COLUMN_BF16, bf16); \
end: \
	CBZ R19, store; \
	ROWS(START_ROW, 0); \
store: \
	MOVE_SUMS(ROWS, STORE_SUM)

#define FLOAT_TILE(n, ROWS, f32, f16, bf16, fp8, begin, end, store, other) \
	CMP $n, R4; \
	BNE other; \
	BY_TYPE(FLOAT_LOOP, ROWS, f32, f16, bf16, fp8, begin, end, store); \
	B   next; \
other:

#define LOAD_PRODUCT \
	SPLAT(29, 0x40004000); \
	MOVD floatProduct_depth(R0), R3; \
	MOVD floatProduct_step(R0), R7; \
	MOVW floatProduct_dtype(R0), R5

// func floatTileNEON(p *floatProduct, out, start, x *float32, w *byte, rows, tiles int, ahead uintptr)
TEXT ·floatTileNEON(SB), NOSPLIT, $0-64
	MOVD p+0(FP), R0
	MOVD out+8(FP), R1
	MOVD start+16(FP), R19
	MOVD x+24(FP), R22
	MOVD rows+40(FP), R4
	MOVD tiles+48(FP), R23
	MOVD ahead+56(FP), R6

tile:
	MOVD w+32(FP), R2
	LOAD_PRODUCT
	MOVD floatProduct_xStride(R0), R14
	MOVD R22, R8
	ROW_POINTERS(R14<<2)
	ADD  R14<<2, R13, R22
	MOVD floatProduct_outStride(R0), R14
	LSL  $2, R14
	MOVD floatProduct_startStride(R0), R20
	LSL  $2, R20
	MOVD floatProduct_aheadStep(R0), R21
	FLOAT_TILE(6, ROWS6, f32x6, f16x6, bf16x6, fp8x6, begin6, end6, store6, under6)
	FLOAT_TILE(5, ROWS5, f32x5, f16x5, bf16x5, fp8x5, begin5, end5, store5, under5)
	FLOAT_TILE(4, ROWS4, f32x4, f16x4, bf16x4, fp8x4, begin4, end4, store4, under4)
	FLOAT_TILE(3, ROWS3, f32x3, f16x3, bf16x3, fp8x3, begin3, end3, store3, under3)
	FLOAT_TILE(2, ROWS2, f32x2, f16x2, bf16x2, fp8x2, begin2, end2, store2, under2)
	FLOAT_TILE(1, ROWS1, f32x1, f16x1, bf16x1, fp8x1, begin1, end1, store1, under1)

next:
	MOVD R15, R1 // the row after the last that was stored
	SUB  $1, R23
	CBNZ R23, tile
	RET

// One row has too few sums in a panel to hide the latency of FMLA, so it takes four, R4 apart.
#define PANEL(COLUMN, i) ADD R6, R9, R15; PRFM (R15), PLDL1KEEP; FOUR(COLUMN, 9); FOUR(FMA, i); ADD R4, R9
#define ROW_LOOP(ROWS, COLUMN, label) \
label: \
	LDR_S_NEXT(28, 8); \
	MOVD R2, R9; \
	ROWS(PANEL, COLUMN); \
	NEXT_COLUMN(label)

// func wideTileNEON(p *floatProduct, out, start, x *float32, w *byte, rows, tiles int, ahead uintptr)
TEXT ·wideTileNEON(SB), NOSPLIT, $0-64
	MOVD p+0(FP), R0
	MOVD out+8(FP), R1
	MOVD start+16(FP), R19
	MOVD x+24(FP), R8
	MOVD w+32(FP), R2
	MOVD ahead+56(FP), R6
	SUB  R2, R6 // now a distance from each read
	LOAD_PRODUCT
	MOVD floatProduct_panelStride(R0), R4
	MOVD $64, R14
	MOVD $64, R20
	BY_TYPE(ROW_LOOP, ROWS4, f32, f16, bf16, fp8, begin, end, store)
	RET
