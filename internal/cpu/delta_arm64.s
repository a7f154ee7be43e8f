//go:build !purego

// A step of the delta rule for NEON: see deltaStep. For a panel, V0+v is the change, V4+v the output and V8+v what the
// next key reads. V16 is kept, and V17 to V19 have a value of the key, the query and the next key.

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"

#define UPDATE(unused, v) \
	LDR_Q(20+v, 1, 16*v); \
	FMUL_V(20+v, 20+v, 16); \
	FMLA_LANE0(20+v, v, 17); \
	STR_Q(20+v, 1, 16*v); \
	FMLA_LANE0(4+v, 20+v, 18); \
	FMLA_LANE0(8+v, 20+v, 19)

// func deltaNEON(d *deltaStep, panels int)
TEXT ·deltaNEON(SB), NOSPLIT, $0-16
	MOVD  d+0(FP), R0
	MOVD  panels+8(FP), R4
	MOVD  deltaStep_state(R0), R1
	MOVD  deltaStep_change(R0), R2
	MOVD  deltaStep_out(R0), R3
	FMOVS deltaStep_kept(R0), F16
	DUP_LANE0(16, 16)
	CBZ   R4, done

panel:
	VLD1 (R2), [V0.S4, V1.S4, V2.S4, V3.S4]
	FOUR(CLEAR, 4)
	FOUR(CLEAR, 8)
	MOVD deltaStep_key(R0), R5
	MOVD deltaStep_query(R0), R6
	MOVD deltaStep_nextKey(R0), R7
	MOVD (deltaStep_key+8)(R0), R8 // its length

row:
	LDR_S_NEXT(17, 5)
	LDR_S_NEXT(18, 6)
	LDR_S_NEXT(19, 7)
	FOUR(UPDATE, 0)
	ADD  $64, R1
	SUB  $1, R8
	CBNZ R8, row

	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], 64(R3)
	VST1.P [V8.S4, V9.S4, V10.S4, V11.S4], 64(R2)
	SUB    $1, R4
	CBNZ   R4, panel

done:
	RET
