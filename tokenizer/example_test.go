package tokenizer_test

import (
	"fmt"
	"log"
	"testing/fstest"

	"github.com/weft/weft/tokenizer"
)

func Example() {
	// For a model on disk, use os.DirFS of its folder.
	tok, err := tokenizer.FromFS(fstest.MapFS{
		"vocab.json": {Data: []byte(`{"h": 0, "i": 1, "Ġ": 2, "hi": 3, "Ġhi": 4, "Ã": 5, "©": 6}`)},
		"merges.txt": {Data: []byte("h i\nĠ hi\n")},
	})
	if err != nil {
		log.Fatal(err)
	}
	ids, err := tok.Encode("hi hi é", tokenizer.EncodeOptions{AddSpecial: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ids, tok.Decode(ids, tokenizer.DecodeOptions{}))

	// A Decoder holds back the first half of "é" until the second arrives.
	decoder := tok.NewDecoder(tokenizer.DecodeOptions{})
	for _, id := range ids {
		fmt.Printf("%q ", decoder.Next(id))
	}
	fmt.Printf("%q\n", decoder.Flush())
	// Output:
	// [3 4 2 5 6] hi hi é
	// "hi" " hi" " " "" "é" ""
}
