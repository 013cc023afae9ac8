currency: euro
