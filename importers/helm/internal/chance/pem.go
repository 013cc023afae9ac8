package chance

import (
	"crypto/x509"
	"encoding/pem"
	"time"
)

// firstPEM gives the first block in the text, as Sprig writes one, or "".
func firstPEM(text string) string {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return ""
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
}

func isPEM(text string) bool { return firstPEM(text) == text }

// renewal is the start of the last tenth of a certificate's life, and zero for any other draw.
func (d *Draw) renewal() time.Time {
	block, _ := pem.Decode([]byte(d.Parts[0]))
	if block == nil {
		return time.Time{}
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return time.Time{}
	}
	life := certificate.NotAfter.Sub(certificate.NotBefore)
	// Its successor would be due at once.
	if life < time.Hour {
		return time.Time{}
	}
	return certificate.NotAfter.Add(-life / 10)
}
