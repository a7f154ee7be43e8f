package kv

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
)

// user is a sequence in a simulation where each slot of a page records the whole prefix that it was computed from.
type user struct {
	table  Table
	tokens []int32
}

type memory map[[2]int32]string

func (u *user) slot(position int) [2]int32 {
	return [2]int32{u.table.Pages[position/weft.PageSize], int32(position % weft.PageSize)}
}

func (u *user) content(position int) string {
	return fmt.Sprint(u.table.Scope, string(u.tokens[:position+1]))
}

func (m memory) write(u *user, from int) {
	for position := from; position < len(u.tokens); position++ {
		m[u.slot(position)] = u.content(position)
	}
}

func (m memory) check(t *testing.T, u *user, positions int) {
	t.Helper()
	for position := range positions {
		if m[u.slot(position)] != u.content(position) {
			t.Fatalf("position %d of a sequence holds another's keys", position)
		}
	}
}

func TestNoSequenceSeesAnothersKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	run := func(n int) []int32 { return slices.Repeat([]int32{'a' + random.Int32N(2)}, n) }
	for _, size := range []int{6, 20, 200} {
		pool, m := NewPool(size, size/2), memory{}
		var users []*user
		var reused, recalled int
		for range 1500 {
			i := random.IntN(len(users) + 1)
			switch action := random.IntN(2); {
			case i == len(users):
				u := &user{Table{Scope: random.Uint32N(2), Private: random.IntN(9) == 0}, slices.Concat(run(64), run([]int{1, 32, 64, 96}[random.IntN(4)]))}
				computed, state, ok := pool.Claim(&u.table, u.tokens, len(u.tokens), 0)
				if !ok {
					continue
				}
				m.check(t, u, computed)
				m.write(u, computed)
				whole := []float32{float32(len(u.tokens)), float32(u.tokens[0]), float32(u.tokens[64])}
				if reused += computed; state == nil {
					pool.Remember(&u.table, u.tokens, whole)
				} else if recalled++; !slices.Equal(state, whole) || computed != len(u.tokens) {
					t.Fatalf("got the state %v for %d positions, want %v", state, computed, whole)
				}
				pool.Publish(&u.table, u.tokens)
				users = append(users, u)
			case action == 0 && pool.Grow(&users[i].table, len(users[i].tokens)+32):
				u := users[i]
				u.tokens = append(u.tokens, run(32)...)
				m.write(u, len(u.tokens)-32)
				pool.Publish(&u.table, u.tokens)
			default:
				m.check(t, users[i], len(users[i].tokens))
				pool.Release(&users[i].table)
				users = slices.Delete(users, i, i+1)
			}
		}
		for _, u := range users {
			pool.Release(&u.table)
		}
		if pool.Available() != size || reused == 0 || recalled == 0 || len(pool.prefixes) > size || len(pool.endings) > size {
			t.Errorf("of %d pages %d came back; %d positions were reused and %d prompts recalled", size, pool.Available(), reused, recalled)
		}
	}
}

// pass runs a sequence of three pages through the pool, and returns its pages and what it reused.
func pass(pool *Pool, token int32, private bool) (pages []int32, reused int) {
	table, tokens := Table{Private: private}, slices.Repeat([]int32{token}, 2*weft.PageSize+1)
	reused, _, _ = pool.Claim(&table, tokens, len(tokens)-1, 0)
	pool.Publish(&table, tokens)
	pages = slices.Clone(table.Pages)
	pool.Release(&table)
	return pages, reused
}

func TestFewPagesAreEverWritten(t *testing.T) {
	for _, c := range []struct {
		private bool
		highest int32
	}{{true, 2}, {false, 10 + 3}} {
		pool := NewPool(1000, 10)
		for token := range int32(100) {
			if pages, _ := pass(pool, token, c.private); slices.Max(pages) > c.highest {
				t.Fatalf("sequence %d got the pages %v", token, pages)
			}
		}
	}
}

func TestTheLeastRecentlyUsedTailGoesFirst(t *testing.T) {
	pool := NewPool(6, 6)
	for i, c := range [][2]int{{1, 0}, {2, 0}, {1, 128}, {3, 0}, {1, 128}, {2, 64}} {
		if _, reused := pass(pool, int32(c[0]), false); reused != c[1] {
			t.Errorf("pass %d reused %d positions, want %d", i, reused, c[1])
		}
	}
}
