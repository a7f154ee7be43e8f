//go:build !purego

// The register tiles for AVX2. Row r of a tile has its 16 sums in two vectors.

#include "go_asm.h"
#include "textflag.h"

// ROWSn applies a macro to each row, with the address of its input and its two vectors.
// SI points at row 0 and R11 at row 3, and R10 is the stride.
#define ROWS1(EACH, at) EACH((at)(SI), Y0, Y1)
#define ROWS2(EACH, at) ROWS1(EACH, at); EACH((at)(SI)(R10*1), Y2, Y3)
#define ROWS3(EACH, at) ROWS2(EACH, at); EACH((at)(SI)(R10*2), Y4, Y5)
#define ROWS4(EACH, at) ROWS3(EACH, at); EACH((at)(R11), Y6, Y7)
#define ROWS5(EACH, at) ROWS4(EACH, at); EACH((at)(R11)(R10*1), Y8, Y9)
#define ROWS6(EACH, at) ROWS5(EACH, at); EACH((at)(R11)(R10*2), Y10, Y11)

#define ROW_THREE LEAQ (R10)(R10*2), R11; ADDQ SI, R11

// The integer tile. BX is the expanded block, and Y12 and Y13 are a pair of its columns.

#define FIRST_PAIR(x, a, b) VBROADCASTSS x, Y14; VPMADDWD Y14, Y12, a; VPMADDWD Y14, Y13, b
#define NEXT_PAIR(x, a, b) \
	VBROADCASTSS x, Y14; \
	VPMADDWD Y14, Y12, Y15; \
	VPMADDWD Y14, Y13, Y14; \
	VPADDD   Y15, a, a; \
	VPADDD   Y14, b, b
#define PAIR(ROWS, EACH, i) VMOVDQU (i*64)(BX), Y12; VMOVDQU (i*64+32)(BX), Y13; ROWS(EACH, i*4)
#define FOUR_PAIRS(ROWS, FIRST, i0, i1, i2, i3) \
	PREFETCHT0 (R12); \
	ADDQ R13, R12; \
	PAIR(ROWS, FIRST, i0); \
	PAIR(ROWS, NEXT_PAIR, i1); \
	PAIR(ROWS, NEXT_PAIR, i2); \
	PAIR(ROWS, NEXT_PAIR, i3)

#define SCALE_SUMS(x, a, b) \
	VBROADCASTSS x, Y14; \
	VCVTDQ2PS   a, a; \
	VCVTDQ2PS   b, b; \
	VMULPS      Y12, a, a; \
	VMULPS      Y13, b, b; \
	VFMADD213PS (AX), Y14, a; \
	VFMADD213PS 32(AX), Y14, b; \
	VMOVUPS     a, (AX); \
	VMOVUPS     b, 32(AX); \
	ADDQ        $(4*const_taskCols), AX

#define INTEGER_TILE(ROWS, label) \
label: \
	FOUR_PAIRS(ROWS, FIRST_PAIR, 0, 1, 2, 3); \
	FOUR_PAIRS(ROWS, NEXT_PAIR, 4, 5, 6, 7); \
	FOUR_PAIRS(ROWS, NEXT_PAIR, 8, 9, 10, 11); \
	FOUR_PAIRS(ROWS, NEXT_PAIR, 12, 13, 14, 15); \
	VMOVUPS expandedBlock_scales(BX), Y12; \
	VMOVUPS (expandedBlock_scales+32)(BX), Y13; \
	MOVQ DI, AX; \
	ROWS(SCALE_SUMS, inputBlock_scale); \
	ADDQ $expandedBlock__size, BX; \
	ADDQ $inputBlock__size, SI; \
	ADDQ $inputBlock__size, R11; \
	DECQ CX; \
	JNZ  label; \
	MOVQ R12, tile_ahead(DX); \
	VZEROUPPER; \
	RET

// func integerTile(t *tile)
TEXT ·integerTile(SB), NOSPLIT, $0-8
	MOVQ   t+0(FP), DX
	MOVQ   tile_sums(DX), DI
	MOVQ   tile_w(DX), BX
	MOVQ   tile_x(DX), SI
	MOVQ   tile_blocks(DX), CX
	MOVQ   tile_ahead(DX), R12
	MOVQ   tile_step(DX), R13
	IMUL3Q $inputBlock__size, tile_xStride(DX), R10
	ROW_THREE
	MOVQ   tile_rows(DX), AX
	CMPQ   AX, $2
	JLT    one
	JEQ    two
	CMPQ   AX, $3
	JEQ    three
	INTEGER_TILE(ROWS4, four)
	INTEGER_TILE(ROWS3, three)
	INTEGER_TILE(ROWS2, two)
	INTEGER_TILE(ROWS1, one)

// The float tiles. BX is a column of the panel, R8 the step between columns and R12 says where
// to prefetch. A column is widened into Y12 and Y13.

#define COLUMN_F32(w) VMOVUPS (w), Y12; VMOVUPS 32(w), Y13
#define COLUMN_F16(w) VCVTPH2PS (w), Y12; VCVTPH2PS 16(w), Y13
#define COLUMN_BF16(w) VPMOVZXWD (w), Y12; VPMOVZXWD 16(w), Y13; VPSLLD $16, Y12, Y12; VPSLLD $16, Y13, Y13

#define LOAD_SUMS(x, a, b) VMOVUPS (AX), a; VMOVUPS 32(AX), b; ADDQ R9, AX
#define STORE_SUMS(x, a, b) VMOVUPS a, (DI); VMOVUPS b, 32(DI); ADDQ R9, DI
#define FMA(a, b) VFMADD231PS Y14, Y12, a; VFMADD231PS Y14, Y13, b
#define FMA_ROW(x, a, b) VBROADCASTSS x, Y14; FMA(a, b)

#define FLOAT_LOOP(ROWS, COLUMN, bytes, label) \
	PCALIGN $32; \
label: \
	PREFETCHT0 (R12); \
	ADDQ $bytes, R12; \
	COLUMN(BX); \
	ROWS(FMA_ROW, 0); \
	ADDQ R8, BX; \
	ADDQ $4, SI; \
	ADDQ $4, R11; \
	DECQ CX; \
	JNZ  label

// BY_TYPE runs the one of three loops that suits the type in R13.
#define BY_TYPE(LOOP, ROWS, f32, f16, bf16, end) \
	CMPL R13, $const_typeF16; \
	JEQ  f16; \
	CMPL R13, $const_typeBF16; \
	JEQ  bf16; \
	LOOP(ROWS, COLUMN_F32, 64, f32); \
	JMP  end; \
	LOOP(ROWS, COLUMN_F16, 32, f16); \
	JMP  end; \
	LOOP(ROWS, COLUMN_BF16, 32, bf16); \
end:

#define FLOAT_TILE(n, ROWS, f32, f16, bf16, end, other) \
	CMPQ DX, $n; \
	JNE  other; \
	ROWS(LOAD_SUMS, 0); \
	BY_TYPE(FLOAT_LOOP, ROWS, f32, f16, bf16, end); \
	ROWS(STORE_SUMS, 0); \
	VZEROUPPER; \
	RET; \
other:

#define LOAD_PRODUCT \
	MOVQ floatProduct_depth(DX), CX; \
	MOVQ floatProduct_step(DX), R8; \
	MOVL floatProduct_dtype(DX), R13; \
	MOVQ DI, AX

// func floatTile(p *floatProduct, out, x *float32, w *byte, rows int, ahead uintptr)
TEXT ·floatTile(SB), NOSPLIT, $0-48
	MOVQ p+0(FP), DX
	MOVQ out+8(FP), DI
	MOVQ x+16(FP), SI
	MOVQ w+24(FP), BX
	MOVQ ahead+40(FP), R12
	LOAD_PRODUCT
	IMUL3Q $4, floatProduct_outStride(DX), R9
	IMUL3Q $4, floatProduct_xStride(DX), R10
	ROW_THREE
	MOVQ rows+32(FP), DX
	FLOAT_TILE(6, ROWS6, f32x6, f16x6, bf16x6, end6, under6)
	FLOAT_TILE(5, ROWS5, f32x5, f16x5, bf16x5, end5, under5)
	FLOAT_TILE(4, ROWS4, f32x4, f16x4, bf16x4, end4, under4)
	FLOAT_TILE(3, ROWS3, f32x3, f16x3, bf16x3, end3, under3)
	FLOAT_TILE(2, ROWS2, f32x2, f16x2, bf16x2, end2, under2)
	FLOAT_TILE(1, ROWS1, f32x1, f16x1, bf16x1, end1, under1)
	RET

// One row has too few sums in a panel to hide the latency of FMA, so it takes four, R10 apart.
#define PANEL(COLUMN, a, b) PREFETCHT0 (AX)(R12*1); COLUMN(AX); FMA(a, b); ADDQ R10, AX
#define ROW_LOOP(ROWS, COLUMN, bytes, label) \
	PCALIGN $32; \
label: \
	VBROADCASTSS (SI), Y14; \
	MOVQ BX, AX; \
	PANEL(COLUMN, Y0, Y1); \
	PANEL(COLUMN, Y2, Y3); \
	PANEL(COLUMN, Y4, Y5); \
	PANEL(COLUMN, Y6, Y7); \
	ADDQ R8, BX; \
	ADDQ $4, SI; \
	DECQ CX; \
	JNZ  label

// func floatRow(p *floatProduct, out *float32, w *byte, ahead uintptr)
TEXT ·floatRow(SB), NOSPLIT, $0-32
	MOVQ p+0(FP), DX
	MOVQ out+8(FP), DI
	MOVQ w+16(FP), BX
	MOVQ ahead+24(FP), R12
	LOAD_PRODUCT
	MOVQ floatProduct_x(DX), SI
	MOVQ floatProduct_panelStride(DX), R10
	MOVQ $64, R9
	ROWS4(LOAD_SUMS, 0)
	BY_TYPE(ROW_LOOP, ROWS4, f32, f16, bf16, end)
	ROWS4(STORE_SUMS, 0)
	VZEROUPPER
	RET
