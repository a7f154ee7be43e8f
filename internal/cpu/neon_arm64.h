// The vector instructions, encoded here because Go's assembler lacks most of them. They take
// register numbers, so that a macro can compute one, and put the destination first as Arm does.
// Lanes are 32 bits unless the name says otherwise.

#define OP3(op, d, n, m) WORD $((op) | ((m)<<16) | ((n)<<5) | (d))
#define OP2(op, d, n) OP3(op, d, n, 0)

// Loads and stores of 16, 8 and 4 bytes, at general register n plus a multiple of that size.
#define LDR_Q(t, n, at) OP2(0x3dc00000 | (((at)/16)<<10), t, n)
#define LDR_D(t, n, at) OP2(0xfd400000 | (((at)/8)<<10), t, n)
#define LDR_S(t, n, at) OP2(0xbd400000 | (((at)/4)<<10), t, n)
#define STR_Q(t, n, at) OP2(0x3d800000 | (((at)/16)<<10), t, n)
#define STR_D(t, n, at) OP2(0xfd000000 | (((at)/8)<<10), t, n)
#define STR_S(t, n, at) OP2(0xbd000000 | (((at)/4)<<10), t, n)
#define LDR_S_NEXT(t, n) OP2(0xbc404400, t, n) // ldr st, [xn], #4

#define FADD_V(d, n, m) OP3(0x4e20d400, d, n, m)
#define FSUB_V(d, n, m) OP3(0x4ea0d400, d, n, m)
#define FMUL_V(d, n, m) OP3(0x6e20dc00, d, n, m)
#define FDIV_V(d, n, m) OP3(0x6e20fc00, d, n, m)
#define FMLA_V(d, n, m) OP3(0x4e20cc00, d, n, m)
#define FMLS_V(d, n, m) OP3(0x4ea0cc00, d, n, m)
#define FMAX_V(d, n, m) OP3(0x4e20f400, d, n, m)
#define FMIN_V(d, n, m) OP3(0x4ea0f400, d, n, m)
#define FADDP_V(d, n, m) OP3(0x6e20d400, d, n, m)
#define FCMGT_V(d, n, m) OP3(0x6ea0e400, d, n, m)
#define FMLA_LANE0(d, n, m) OP3(0x4f801000, d, n, m) // fmla vd.4s, vn.4s, vm.s[0]
#define FMLA_2D(d, n, m) OP3(0x4e60cc00, d, n, m)
#define FADD_2D(d, n, m) OP3(0x4e60d400, d, n, m)
#define FSUB_2D(d, n, m) OP3(0x4ee0d400, d, n, m)
#define FADDP_2D(d, n, m) OP3(0x6e60d400, d, n, m)
#define FNEG_V(d, n) OP2(0x6ea0f800, d, n)
#define FABS_V(d, n) OP2(0x4ea0f800, d, n)
#define FMAXV(d, n) OP2(0x6e30f800, d, n)

#define SCVTF_V(d, n) OP2(0x4e21d800, d, n)
#define FCVTNS_V(d, n) OP2(0x4e21a800, d, n)
#define FCVTL_4H(d, n) OP2(0x0e217800, d, n)
#define FCVTL_2S(d, n) OP2(0x0e617800, d, n)
#define FCVTN_4H(d, n) OP2(0x0e216800, d, n)
#define SHLL_4H(d, n) OP2(0x2e613800, d, n) // shll vd.4s, vn.4h, #16
#define UXTL_8B(d, n) OP2(0x2f08a400, d, n)
#define UXTL_4H(d, n) OP2(0x2f10a400, d, n)
#define SXTL_8B(d, n) OP2(0x0f08a400, d, n)
#define SSHLL_8B(d, n, by) OP3(0x0f00a400, d, n, 8+(by))
#define SXTL_4H(d, n) OP2(0x0f10a400, d, n)

#define ADD_V(d, n, m) OP3(0x4ea08400, d, n, m)
#define MUL_V(d, n, m) OP3(0x4ea09c00, d, n, m)
#define UMAX_V(d, n, m) OP3(0x6ea06400, d, n, m)
#define SUB_16B(d, n, m) OP3(0x6e208400, d, n, m)
#define UQSUB_16B(d, n, m) OP3(0x6e202c00, d, n, m)
#define TBL_16B(d, table, m) OP3(0x4e000000, d, table, m)
#define AND_V(d, n, m) OP3(0x4e201c00, d, n, m)
#define BIC_V(d, n, m) OP3(0x4e601c00, d, n, m)
#define ORR_V(d, n, m) OP3(0x4ea01c00, d, n, m)
#define UZP1_16B(d, n, m) OP3(0x4e001800, d, n, m)
#define UZP1_8H(d, n, m) OP3(0x4e401800, d, n, m)
#define ADDV(d, n) OP2(0x4eb1b800, d, n)
#define UMAXV(d, n) OP2(0x6eb0a800, d, n)
#define DUP_LANE0(d, n) OP2(0x4e040400, d, n)
#define MOV_V(d, n) ORR_V(d, n, n)
#define MOVI_16B(d, byte) OP3(0x4f00e400, d, (byte)%32, (byte)/32)
#define SHL_V(d, n, by) OP3(0x4f005400, d, n, 32+(by))
#define USHR_8H(d, n, by) OP3(0x6f000400, d, n, 32-(by))

// sdot vd.4s, vn.16b, vm.4b[i]
#define SDOT_LANE(d, n, m, i) OP3(0x4f80e000 | (((i)%2)<<21) | (((i)/2)<<11), d, n, m)

// MOVE_BITS shifts each byte so that bit from lands on bit to: ushr if from > to, else shl.
#define RIGHTWARD(from, to) (((from)+7-(to))/8)
#define MOVE_BITS(d, from, to) \
	OP3(0x4f005400 + RIGHTWARD(from, to)*(0x6f000400-0x4f005400), d, d, 8+8*RIGHTWARD(from, to)+(to)-(from))

// SPLAT fills a vector with 32 bits, through R15.
#define SPLAT(d, bits) MOVW $(bits), R15; OP2(0x4e040c00, d, 15) // dup vd.4s, w15

// A row of a panel is four vectors. FOUR applies a macro to each.
#define FOUR(EACH, a) EACH(a, 0); EACH(a, 1); EACH(a, 2); EACH(a, 3)
#define CLEAR(first, v) MOVI_16B((first)+(v), 0)

// An expanded block uses half of its codes, so the rest has room for these.
#define FIRST_HALF_SCALES 512
