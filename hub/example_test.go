package hub_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft/hub"
)

func ExampleClient_Pull() {
	client := hub.Client{Progress: func(p hub.Progress) { log.Printf("%s: %d of %d bytes", p.File, p.Done, p.Total) }}
	folder, err := client.Pull(context.Background(), "HuggingFaceTB/SmolLM2-135M-Instruct")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(folder)
}

func ExampleIsName() {
	fmt.Println(hub.IsName("bartowski/SmolLM2-135M-Instruct-GGUF:Q4_K_M"))
	fmt.Println(hub.IsName("models/smol.gguf"))
	// Output:
	// true
	// false
}
