//go:build !purego

// The elementwise loops for AVX2. Each does what its namesake in portable.go does.

#include "textflag.h"

#define SPLAT(bits, x, y) MOVL $(bits), DX; VMOVD DX, x; VPBROADCASTD x, y

// FOR and NEXT run AX from 0 to CX, eight values at a time.
#define FOR XORL AX, AX; JMP test; loop:
#define NEXT ADDQ $8, AX; test: CMPQ AX, CX; JLT loop

// FOLD combines the eight lanes of Y0 into the first.
#define FOLD(OP) \
	VEXTRACTF128 $1, Y0, X1; \
	OP        X1, X0, X0; \
	VMOVHLPS  X0, X0, X1; \
	OP        X1, X0, X0; \
	VMOVSHDUP X0, X1; \
	OP        X1, X0, X0

// func hasF16C() bool
TEXT ·hasF16C(SB), NOSPLIT, $0-1
	MOVL  $1, AX
	CPUID
	BTL   $29, CX
	SETCS ret+0(FP)
	RET

// func relax()
TEXT ·relax(SB), NOSPLIT, $0-0
	PAUSE
	RET

// func addVectors(out, a, b []float32)
TEXT ·addVectors(SB), NOSPLIT, $0-72
	MOVQ out_base+0(FP), DI
	MOVQ out_len+8(FP), CX
	MOVQ a_base+24(FP), SI
	MOVQ b_base+48(FP), BX
	FOR
	VMOVUPS (SI)(AX*4), Y0
	VADDPS  (BX)(AX*4), Y0, Y0
	VMOVUPS Y0, (DI)(AX*4)
	NEXT
	VZEROUPPER
	RET

// func mixVectors(out, x []float32, outFactor, xFactor float32)
TEXT ·mixVectors(SB), NOSPLIT, $0-56
	MOVQ  out_base+0(FP), DI
	MOVQ  out_len+8(FP), CX
	MOVQ  x_base+24(FP), SI
	VMOVSS outFactor+48(FP), X1
	VMOVSS xFactor+52(FP), X2
	VBROADCASTSS X1, Y1
	VBROADCASTSS X2, Y2
	FOR
	VMULPS      (DI)(AX*4), Y1, Y0
	VFMADD231PS (SI)(AX*4), Y2, Y0
	VMOVUPS     Y0, (DI)(AX*4)
	NEXT
	VZEROUPPER
	RET

// func scaleByVectors(out, x, weights []float32, factor float32)
TEXT ·scaleByVectors(SB), NOSPLIT, $0-76
	MOVQ  out_base+0(FP), DI
	MOVQ  out_len+8(FP), CX
	MOVQ  x_base+24(FP), SI
	MOVQ  weights_base+48(FP), BX
	VMOVSS factor+72(FP), X1
	VBROADCASTSS X1, Y1
	FOR
	VMULPS  (SI)(AX*4), Y1, Y0
	VMULPS  (BX)(AX*4), Y0, Y0
	VMOVUPS Y0, (DI)(AX*4)
	NEXT
	VZEROUPPER
	RET

// func sumSquaresVectors(x []float32) float64
TEXT ·sumSquaresVectors(SB), NOSPLIT, $0-32
	MOVQ   x_base+0(FP), SI
	MOVQ   x_len+8(FP), CX
	VXORPD Y0, Y0, Y0
	VXORPD Y1, Y1, Y1
	FOR
	VCVTPS2PD   (SI)(AX*4), Y2
	VCVTPS2PD   16(SI)(AX*4), Y3
	VFMADD231PD Y2, Y2, Y0
	VFMADD231PD Y3, Y3, Y1
	NEXT
	VADDPD  Y1, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPD  X1, X0, X0
	VHADDPD X0, X0, X0
	VMOVSD  X0, ret+24(FP)
	VZEROUPPER
	RET

// func largestVectors(x []float32) float32
TEXT ·largestVectors(SB), NOSPLIT, $0-28
	MOVQ   x_base+0(FP), SI
	MOVQ   x_len+8(FP), CX
	SPLAT(0xff800000, X0, Y0) // −∞
	VXORPS Y2, Y2, Y2         // VMAXPS forgets a NaN, so they are noted here
	FOR
	VMOVUPS (SI)(AX*4), Y1
	VMAXPS  Y1, Y0, Y0
	VCMPPS  $3, Y1, Y1, Y1 // unordered
	VORPS   Y1, Y2, Y2
	NEXT
	FOLD(VMAXPS)
	VMOVSS X0, ret+24(FP)
	VPTEST Y2, Y2
	JZ     done
	MOVL   $0x7fc00000, ret+24(FP)

done:
	VZEROUPPER
	RET

// EXP sets Y1 to its exponential by the method of expTerms, and uses Y2 to Y4. Y15 is then 1.
// Of two operands, VMINPS and VMAXPS pass on a NaN in the first.
#define TERM(i, y) VBROADCASTSS ·expTerms+(4*i)(SB), y
#define LOAD_TERMS TERM(0, Y8); TERM(1, Y9); TERM(2, Y10); TERM(3, Y11); TERM(4, Y12); TERM(5, Y13); TERM(10, Y14); TERM(11, Y15)
#define HORNER(i) TERM(i, Y3); VFMADD213PS Y3, Y1, Y4
#define EXP \
	VMINPS       Y1, Y9, Y1; \
	VCMPPS       $1, Y8, Y1, Y3; \
	VANDNPS      Y1, Y3, Y1; \
	VMOVAPS      Y11, Y2; \
	VFMADD231PS  Y10, Y1, Y2; \
	VSUBPS       Y11, Y2, Y4; \
	VFNMADD231PS Y12, Y4, Y1; \
	VFNMADD231PS Y13, Y4, Y1; \
	VPSLLD       $23, Y2, Y2; \
	VANDNPS      Y2, Y3, Y2; \
	TERM(6, Y4); \
	HORNER(7); \
	HORNER(8); \
	HORNER(9); \
	VFMADD213PS  Y14, Y1, Y4; \
	VFMADD213PS  Y15, Y1, Y4; \
	VFMADD213PS  Y15, Y1, Y4; \
	VMULPS       Y2, Y4, Y1

// func expSumVectors(out, x []float32, shift, factor float32) float32
TEXT ·expSumVectors(SB), NOSPLIT, $0-60
	MOVQ   out_base+0(FP), DI
	MOVQ   out_len+8(FP), CX
	MOVQ   x_base+24(FP), SI
	VMOVSS shift+48(FP), X6
	VMOVSS factor+52(FP), X7
	VBROADCASTSS X6, Y6
	VBROADCASTSS X7, Y7
	VXORPS Y0, Y0, Y0
	LOAD_TERMS
	FOR
	VMOVUPS (SI)(AX*4), Y1
	VSUBPS  Y6, Y1, Y1
	VMULPS  Y7, Y1, Y1
	EXP
	VMOVUPS Y1, (DI)(AX*4)
	VADDPS  Y1, Y0, Y0
	NEXT
	FOLD(VADDPS)
	VMOVSS X0, ret+56(FP)
	VZEROUPPER
	RET

// func gateVectors(out, gate, up []float32, linear, cubic float32)
TEXT ·gateVectors(SB), NOSPLIT, $0-80
	MOVQ   out_base+0(FP), DI
	MOVQ   out_len+8(FP), CX
	MOVQ   gate_base+24(FP), SI
	MOVQ   up_base+48(FP), BX
	VMOVSS linear+72(FP), X6
	VMOVSS cubic+76(FP), X7
	VBROADCASTSS X6, Y6
	VBROADCASTSS X7, Y7
	LOAD_TERMS
	FOR
	VMOVUPS      (SI)(AX*4), Y0
	VMULPS       Y7, Y0, Y1
	VFNMSUB213PS Y6, Y0, Y1
	VMULPS       Y0, Y1, Y1
	EXP
	VADDPS       Y15, Y1, Y1
	VDIVPS       Y1, Y0, Y0
	VMULPS       (BX)(AX*4), Y0, Y0
	VMOVUPS      Y0, (DI)(AX*4)
	NEXT
	VZEROUPPER
	RET

// func toHalvesVectors(out []uint16, x []float32)
TEXT ·toHalvesVectors(SB), NOSPLIT, $0-48
	MOVQ out_base+0(FP), DI
	MOVQ out_len+8(FP), CX
	MOVQ x_base+24(FP), SI
	SPLAT(0x477fe000, X1, Y1) // 65,504
	SPLAT(0xc77fe000, X2, Y2)
	FOR
	VMINPS    (SI)(AX*4), Y1, Y0
	VMAXPS    Y0, Y2, Y0
	VCVTPS2PH $0, Y0, (DI)(AX*2)
	NEXT
	VZEROUPPER
	RET
