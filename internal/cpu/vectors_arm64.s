//go:build !purego

// The elementwise loops for NEON. Each does what its namesake in portable.go does.

#include "textflag.h"
#include "neon_arm64.h"

// FOR and NEXT step R0, R1 and R2 through R3 values, four at a time.
#define FOR CBZ R3, done; loop:
#define NEXT(outBytes) ADD $outBytes, R0; ADD $16, R1; ADD $16, R2; SUB $4, R3; CBNZ R3, loop; done:

// func relax()
TEXT ·relax(SB), NOSPLIT, $0-0
	YIELD
	RET

// func addVectors(out, a, b []float32)
TEXT ·addVectors(SB), NOSPLIT, $0-72
	MOVD out_base+0(FP), R0
	MOVD out_len+8(FP), R3
	MOVD a_base+24(FP), R1
	MOVD b_base+48(FP), R2
	FOR
	LDR_Q(0, 1, 0)
	LDR_Q(1, 2, 0)
	FADD_V(0, 0, 1)
	STR_Q(0, 0, 0)
	NEXT(16)
	RET

// func mixVectors(out, x []float32, outFactor, xFactor float32)
TEXT ·mixVectors(SB), NOSPLIT, $0-56
	MOVD  out_base+0(FP), R0
	MOVD  out_len+8(FP), R3
	MOVD  x_base+24(FP), R1
	FMOVS outFactor+48(FP), F2
	FMOVS xFactor+52(FP), F3
	DUP_LANE0(2, 2)
	FOR
	LDR_Q(0, 0, 0)
	LDR_Q(1, 1, 0)
	FMUL_V(0, 0, 2)
	FMLA_LANE0(0, 1, 3)
	STR_Q(0, 0, 0)
	NEXT(16)
	RET

// func scaleByVectors(out, x, weights []float32, factor float32)
TEXT ·scaleByVectors(SB), NOSPLIT, $0-76
	MOVD  out_base+0(FP), R0
	MOVD  out_len+8(FP), R3
	MOVD  x_base+24(FP), R1
	MOVD  weights_base+48(FP), R2
	FMOVS factor+72(FP), F2
	DUP_LANE0(2, 2)
	FOR
	LDR_Q(0, 1, 0)
	LDR_Q(1, 2, 0)
	FMUL_V(0, 0, 2)
	FMUL_V(0, 0, 1)
	STR_Q(0, 0, 0)
	NEXT(16)
	RET

// func sumSquaresVectors(x []float32) float64
TEXT ·sumSquaresVectors(SB), NOSPLIT, $0-32
	MOVD x_base+0(FP), R1
	MOVD x_len+8(FP), R3
	MOVI_16B(0, 0)
	MOVI_16B(1, 0)
	FOR
	LDR_D(2, 1, 0)
	LDR_D(3, 1, 8)
	FCVTL_2S(2, 2)
	FCVTL_2S(3, 3)
	FMLA_2D(0, 2, 2)
	FMLA_2D(1, 3, 3)
	NEXT(0)
	FADDP_2D(0, 0, 1)
	FADDP_2D(0, 0, 0)
	FMOVD F0, ret+24(FP)
	RET

// func largestVectors(x []float32) float32
TEXT ·largestVectors(SB), NOSPLIT, $0-28
	MOVD x_base+0(FP), R1
	MOVD x_len+8(FP), R3
	SPLAT(0, 0xff800000) // −∞
	FOR
	LDR_Q(1, 1, 0)
	FMAX_V(0, 0, 1)
	NEXT(0)
	FMAXV(0, 0)
	FMOVS F0, ret+24(FP)
	RET

// EXP sets V1 to its exponential by the method of expTerms, which are in V16 to V27, and uses V2
// to V5.
#define LOAD_TERMS \
	MOVD    $·expTerms(SB), R4; \
	VLD4R.P 16(R4), [V16.S4, V17.S4, V18.S4, V19.S4]; \
	VLD4R.P 16(R4), [V20.S4, V21.S4, V22.S4, V23.S4]; \
	VLD4R   (R4), [V24.S4, V25.S4, V26.S4, V27.S4]
#define HORNER(to, from, term) MOV_V(to, term); FMLA_V(to, from, 1)
#define EXP \
	FMIN_V(1, 1, 17); \
	FCMGT_V(3, 16, 1); \
	BIC_V(1, 1, 3); \
	MOV_V(2, 19); \
	FMLA_V(2, 1, 18); \
	FSUB_V(4, 2, 19); \
	FMLS_V(1, 4, 20); \
	FMLS_V(1, 4, 21); \
	SHL_V(2, 2, 23); \
	BIC_V(2, 2, 3); \
	HORNER(4, 22, 23); \
	HORNER(5, 4, 24); \
	HORNER(4, 5, 25); \
	HORNER(5, 4, 26); \
	HORNER(4, 5, 27); \
	HORNER(5, 4, 27); \
	FMUL_V(1, 5, 2)

// func expSumVectors(out, x []float32, shift, factor float32) float32
TEXT ·expSumVectors(SB), NOSPLIT, $0-60
	MOVD  out_base+0(FP), R0
	MOVD  out_len+8(FP), R3
	MOVD  x_base+24(FP), R1
	FMOVS shift+48(FP), F6
	FMOVS factor+52(FP), F7
	DUP_LANE0(6, 6)
	DUP_LANE0(7, 7)
	MOVI_16B(0, 0)
	LOAD_TERMS
	FOR
	LDR_Q(1, 1, 0)
	FSUB_V(1, 1, 6)
	FMUL_V(1, 1, 7)
	EXP
	STR_Q(1, 0, 0)
	FADD_V(0, 0, 1)
	NEXT(16)
	FADDP_V(0, 0, 0)
	FADDP_V(0, 0, 0)
	FMOVS F0, ret+56(FP)
	RET

// func gateVectors(out, gate, up []float32, linear, cubic float32)
TEXT ·gateVectors(SB), NOSPLIT, $0-80
	MOVD  out_base+0(FP), R0
	MOVD  out_len+8(FP), R3
	MOVD  gate_base+24(FP), R1
	MOVD  up_base+48(FP), R2
	FMOVS linear+72(FP), F6
	FMOVS cubic+76(FP), F7
	DUP_LANE0(6, 6)
	DUP_LANE0(7, 7)
	LOAD_TERMS
	FOR
	LDR_Q(0, 1, 0)
	FMUL_V(2, 0, 7)
	FNEG_V(1, 6)
	FMLS_V(1, 2, 0)
	FMUL_V(1, 1, 0)
	EXP
	FADD_V(1, 1, 27)
	FDIV_V(0, 0, 1)
	LDR_Q(1, 2, 0)
	FMUL_V(0, 0, 1)
	STR_Q(0, 0, 0)
	NEXT(16)
	RET

// func toHalvesVectors(out []uint16, x []float32)
TEXT ·toHalvesVectors(SB), NOSPLIT, $0-48
	MOVD out_base+0(FP), R0
	MOVD out_len+8(FP), R3
	MOVD x_base+24(FP), R1
	SPLAT(1, 0x477fe000) // 65,504
	FNEG_V(2, 1)
	FOR
	LDR_Q(0, 1, 0)
	FMIN_V(0, 0, 1)
	FMAX_V(0, 0, 2)
	FCVTN_4H(0, 0)
	STR_D(0, 0, 0)
	NEXT(8)
	RET

// func momentsVectors(x []float32, origin float32) (sum, squares float64)
TEXT ·momentsVectors(SB), NOSPLIT, $0-48
	MOVD  x_base+0(FP), R1
	MOVD  x_len+8(FP), R3
	FMOVS origin+24(FP), F6
	DUP_LANE0(6, 6)
	FCVTL_2S(6, 6)
	FOUR(CLEAR, 0)
	FOR
	LDR_D(4, 1, 0)
	LDR_D(5, 1, 8)
	FCVTL_2S(4, 4)
	FCVTL_2S(5, 5)
	FSUB_2D(4, 4, 6)
	FSUB_2D(5, 5, 6)
	FADD_2D(0, 0, 4)
	FADD_2D(1, 1, 5)
	FMLA_2D(2, 4, 4)
	FMLA_2D(3, 5, 5)
	NEXT(0)
	FADDP_2D(0, 0, 1)
	FADDP_2D(0, 0, 0)
	FADDP_2D(2, 2, 3)
	FADDP_2D(2, 2, 2)
	FMOVD F0, sum+32(FP)
	FMOVD F2, squares+40(FP)
	RET

// func standardiseVectors(out, x, weights, bias []float32, mean, factor float32)
TEXT ·standardiseVectors(SB), NOSPLIT, $0-104
	MOVD  out_base+0(FP), R0
	MOVD  out_len+8(FP), R3
	MOVD  x_base+24(FP), R1
	MOVD  weights_base+48(FP), R2
	MOVD  bias_base+72(FP), R4
	FMOVS mean+96(FP), F6
	FMOVS factor+100(FP), F7
	DUP_LANE0(6, 6)
	DUP_LANE0(7, 7)
	FOR
	LDR_Q(0, 1, 0)
	LDR_Q(1, 2, 0)
	LDR_Q(2, 4, 0)
	FSUB_V(0, 0, 6)
	FMUL_V(0, 0, 7)
	FMLA_V(2, 0, 1)
	STR_Q(2, 0, 0)
	ADD   $16, R4
	NEXT(16)
	RET

// geluVectors has geluSeries in V16 to V24, and powerSeries in V25 to V30.
//
// func geluVectors(out, x []float32)
TEXT ·geluVectors(SB), NOSPLIT, $0-48
	MOVD    out_base+0(FP), R0
	MOVD    out_len+8(FP), R3
	MOVD    x_base+24(FP), R1
	MOVD    $·geluSeries(SB), R4
	VLD4R.P 16(R4), [V16.S4, V17.S4, V18.S4, V19.S4]
	VLD4R.P 16(R4), [V20.S4, V21.S4, V22.S4, V23.S4]
	VLD1R   (R4), [V24.S4]
	MOVD    $·powerSeries(SB), R4
	VLD4R.P 16(R4), [V25.S4, V26.S4, V27.S4, V28.S4]
	VLD2R   (R4), [V29.S4, V30.S4]
	MOVD    $·geluReach(SB), R4
	VLD1R   (R4), [V6.S4]
	SPLAT(7, 0x4b40007f) // the rounder of expTerms
	MOVI_16B(31, 0)
	FOR
	LDR_Q(0, 1, 0)
	FABS_V(1, 0)
	FMIN_V(1, 1, 6) // a
	HORNER(4, 16, 17)
	HORNER(5, 4, 18)
	HORNER(4, 5, 19)
	HORNER(5, 4, 20)
	HORNER(4, 5, 21)
	HORNER(5, 4, 22)
	HORNER(4, 5, 23)
	HORNER(5, 4, 24) // log₂ Φ(−a), which is an integer n and a fraction
	FADD_V(2, 5, 7)
	FSUB_V(3, 2, 7)
	SHL_V(2, 2, 23)
	FMUL_V(2, 2, 1) // a × 2ⁿ
	FSUB_V(1, 5, 3) // the fraction
	HORNER(4, 25, 26)
	HORNER(5, 4, 27)
	HORNER(4, 5, 28)
	HORNER(5, 4, 29)
	HORNER(4, 5, 30)
	FMAX_V(0, 0, 31)
	FMLS_V(0, 2, 4)
	STR_Q(0, 0, 0)
	NEXT(16)
	RET
