# Builds app with an installed hlo2ptx.
app: app.c advance.o
	$(CC) $(CFLAGS) $^ $$(pkg-config --cflags --libs hlo2ptx-rt) -lm -o $@

advance.o: advance.hlo
	hlo2ptx $< -o advance
