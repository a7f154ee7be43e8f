package openai_test

import (
	"context"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/openai"
)

func ExampleNewHandler() {
	model, err := llm.Open(context.Background(), llm.DefaultModel, llm.Options{MaxQueue: 256})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = model.Close() }()

	mux := http.NewServeMux() // the service's own routes go here too
	mux.Handle("/llm/", http.StripPrefix("/llm", openai.NewHandler(model, openai.Options{APIKey: os.Getenv("API_KEY")})))
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: mux, ReadTimeout: time.Minute}
	log.Print(server.ListenAndServe())
}
