// Logs in with franz-go. tests/security/sasl/clients.rs has the dialogue.
//
//	logins AUTHORITY TOKEN_URL CASE...
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func run(roots *x509.CertPool, words []string) error {
	name, protocol, address, user, secret := words[0], words[1], words[2], words[4], words[5]
	mechanism := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: secret}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: secret}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{Zid: user, User: user, Pass: secret}.AsSha512Mechanism(),
		"TOKEN":         scram.Auth{User: user, Pass: secret, IsToken: true}.AsSha256Mechanism(),
		"OAUTHBEARER":   oauth.Auth{Token: secret}.AsMechanism(),
	}[words[3]]
	options := []kgo.Opt{kgo.SeedBrokers(address), kgo.ClientID(name), kgo.SASL(mechanism)}
	if protocol == "SASL_SSL" {
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Ping(context.Background()); err != nil {
		return err
	}
	for sent := 0; ; sent++ {
		record := &kgo.Record{Topic: "logins", Value: []byte(name)}
		if err := client.ProduceSync(context.Background(), record).FirstErr(); err != nil {
			return err
		}
		if sent == 0 {
			fmt.Println(name, "accepted")
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func main() {
	authority, err := os.ReadFile(os.Args[1])
	if err != nil {
		panic(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	var cases sync.WaitGroup
	for _, line := range os.Args[3:] {
		words := strings.Split(line, ",")
		cases.Go(func() { fmt.Println(words[0], "refused", run(roots, words)) })
	}
	cases.Wait()
}
